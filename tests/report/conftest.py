import csv

import pytest

from screening import screen_archive, write_report
from tests.pictures import diseased, encode, healthy
from tests.report.browser import start_chromium
from tests.report.pages import MARKUP


@pytest.fixture(scope="session")
def reviewed(tmp_path_factory):
    """The results of a small archive, with their report."""
    folder = tmp_path_factory.mktemp("report") / "a b#%"
    folder.mkdir()
    sick = encode(diseased())
    files = {
        "sick.jpg": (sick, "0042", "L", "2026-05-01"),
        "fellow.jpg": (encode(healthy()), "0042", "R", "2026-05-01"),
        f"{MARKUP.replace('/', '')}.jpg": (sick, MARKUP, "L", "2026-06-01"),
        "gone.jpg": (sick, "", "", ""),
        "changed.jpg": (sick, "7", "R", "2026-04-01"),
        "dark.jpg": (encode(healthy() // 20), "8", "L", "2026-05-01"),
        "cut.jpg": (sick[:5000], "8", "R", "2026-05-01"),
    }
    with (folder / "cohort.csv").open("w", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "patient_id", "eye", "taken_on", "site"])
        for name, (data, *identity) in files.items():
            (folder / name).write_bytes(data)
            manifest.writerow([name, *identity, MARKUP if identity[0] == MARKUP else "north"])
    screen_archive(folder / "cohort.csv", folder / "results", keep=["site"], ray=False)
    (folder / "gone.jpg").unlink()
    (folder / "changed.jpg").write_bytes(encode(healthy()))
    write_report(folder / "results")
    return folder / "results"


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    chromium.get("about:blank")
    yield chromium
    # A script's error, a missing file and a request that the page's policy blocks all show here.
    assert chromium.get_log("browser") == []
