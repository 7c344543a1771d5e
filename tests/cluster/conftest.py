import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def short_folder():
    """Ray's socket paths must be short."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)
