"""A night of new photographs in a large archive, against the same in an empty one.

python -m benchmarks.night FOLDER_OF_JPEGS [--done 1000000] [--new 200]
"""

import argparse
import shutil
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.scale import FOLDER_FILES, LESIONS_EACH, NIGHTS, make_files, make_results, name
from benchmarks.timing import SCREENING, hardware, originals, seconds_of

RUNS = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--done", type=int, default=1_000_000)
    parser.add_argument("--new", type=int, default=200)
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        sources = originals(options.folder, root)
        archive, results, times = root / "archive", root / "results", []
        make_files(archive, options.done + FOLDER_FILES)
        shutil.rmtree((archive / name(options.done)).parent)  # Its files are of another kind.
        make_results(results, str(archive), options.done, NIGHTS, LESIONS_EACH)
        for run in range(RUNS):
            (tonight := archive / f"night-{run}").mkdir()
            for number, source in enumerate(islice(cycle(sources), options.new)):
                # Content that the folder knows would not be screened.
                (tonight / f"{number}.jpg").write_bytes(
                    source.read_bytes() + b"%d %d" % (run, number)
                )
            pairs = (archive, results), (tonight, root / f"empty-{run}")
            times.append([seconds_of(*SCREENING, "run", *pair) for pair in pairs])
            print("{:.1f} s in the large archive, {:.1f} s alone".format(*times[-1]), flush=True)
    print(f"The median is {np.median([large / alone for large, alone in times]):.2f} times")


if __name__ == "__main__":
    main()
