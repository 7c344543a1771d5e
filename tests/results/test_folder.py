import re
from pathlib import Path

import duckdb
import pytest

from screening.columns import IMAGE_COLUMNS, LESION_COLUMNS
from screening.errors import ScreeningError, UsageError
from screening.results.folder import ResultsFolder, check_vacant, directory_at
from screening.storage import layout
from tests.archives import new_writer, publish, tiny_model

DOCS = Path(__file__).parents[2] / "docs" / "tables.md"


def test_a_new_folder_can_be_queried_and_holds_its_model(tmp_path):
    new_writer(tmp_path)
    for table in layout.TABLES:
        assert duckdb.read_parquet(f"{tmp_path}/{table}/*.parquet").fetchall() == []
    assert ResultsFolder.open(tmp_path).model(tiny_model().label) == tiny_model()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / layout.STATE).write_text('{"format": 99}')
    with pytest.raises(UsageError, match="Upgrade"):
        new_writer(tmp_path)


def test_a_damaged_part_is_named(tmp_path):
    publish(new_writer(tmp_path), ["a"])
    part = Path(ResultsFolder.open(tmp_path).parts("images")[-1])
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(ScreeningError, match=f"{part.name} is damaged"):
        new_writer(tmp_path).index()


def test_someones_own_images_folder_is_not_taken_over(tmp_path):
    (tmp_path / "images/clinic").mkdir(parents=True)
    (tmp_path / "images/clinic/a.jpg").touch()
    with pytest.raises(UsageError, match="not a results folder"):
        check_vacant(directory_at(tmp_path))


@pytest.mark.parametrize(
    ("table", "columns"), [("images", IMAGE_COLUMNS), ("lesions", LESION_COLUMNS)]
)
def test_the_docs_give_every_column_as_it_is_defined(table, columns):
    section = DOCS.read_text().partition(f"## `{table}`\n")[2].partition("\n## ")[0]
    documented = re.findall(r"^\| `(.+?)` \| (.+?) \| (.+) \|$", section, re.MULTILINE)
    assert documented == [(each.name, f"`{each.type}`", each.meaning) for each in columns]
