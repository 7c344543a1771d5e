"""Takes docs/report.png from the demo archive: `python -m tests.report.screenshot`."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from screening import screen_archive, write_report
from screening.demo import write_demo_archive
from tests.report.browser import start_chromium

if __name__ == "__main__":
    with TemporaryDirectory() as folder, start_chromium() as browser:
        archive, results = Path(folder, "archive"), Path(folder, "results")
        write_demo_archive(archive)
        screen_archive(archive, results, ray=False)
        write_report(results)
        browser.set_window_size(1200, 800)
        browser.get((results / "report/worklist.html").as_uri())
        browser.find_element("css selector", ".card").click()
        browser.execute_script(
            "const path = document.querySelector('#path');"
            "path.textContent = path.textContent.replace(arguments[0], 'demo')",
            folder,
        )
        picture = Image.open(BytesIO(browser.get_screenshot_as_png())).convert("RGB")
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    small.save(Path(__file__).parents[2] / "docs/report.png", optimize=True)
