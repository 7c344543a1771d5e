#!/usr/bin/env python3
"""The entry point for `ray job submit`. It takes the arguments of `screening run`.

ray job submit --working-dir . -- python jobs/screen_archive.py SOURCE OUTPUT
"""

import sys

from screening.cli.app import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
