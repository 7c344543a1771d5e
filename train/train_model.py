#!/usr/bin/env python
"""The training job: ray job submit --working-dir . -- python train/train_model.py RECIPE.toml"""

import sys

from screening.cli.app import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
