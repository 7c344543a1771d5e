import io
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from screening.errors import UsageError
from screening.sources.identity import Identity, parse_day
from screening.sources.manifest import read_manifest
from screening.sources.manifest_columns import Reading, parse_headers

CLEAN = (
    "path,patient_id,eye,taken_on,name\n"
    "a/é.jpg,0042,left,2024-02-13,Ann\n"
    "b.jpg,7,right,2024-03-25,Bob\n"
)
EXPECTED = {
    "/cohort/a/é.jpg": Identity("0042", "left", date(2024, 2, 13)),
    "/cohort/b.jpg": Identity("7", "right", date(2024, 3, 25)),
}


def read(text, keep=(), location="/cohort/m.csv", column=(), **options):
    reading = Reading(keep, parse_headers(column), **options)
    return read_manifest(location, text if isinstance(text, bytes) else text.encode(), reading)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Cohort, spring,,,\n,,,,\n" + CLEAN.replace("\n", "\n\n") + ",,,,\n",
        CLEAN.replace("path,patient_id", " Path ,Patient ID").replace(",", ", "),
        CLEAN.replace("left", "OS").replace("right", "R"),
        CLEAN.replace("2024-02-13", "13/02/2024").replace("2024-03-25", "3/25/2024 9:30"),
        CLEAN.replace("a/é", "a\\é").replace("b.jpg", "/cohort/./b.jpg"),
        CLEAN.encode().replace(b"Ann", b"Ren\xe9e"),
        CLEAN + "b.jpg,7,OD,2024-03-25,Bob\n",
        CLEAN.replace(
            "path,patient_id,eye,taken_on", "File Name,NHS Number,Laterality,Capture Date"
        ),
        CLEAN.replace("patient_id,eye,taken_on,name", "MRN,Side,date,Date of birth"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(saved):
    assert read(saved) == EXPECTED


def test_only_kept_columns_are_copied():
    assert read(CLEAN, ["Name"])["/cohort/b.jpg"].extra == (("Name", "Bob"),)


@pytest.mark.parametrize(
    ("cell", "patient_id"), [("#N/A", None), ("Unknown", None), ("NA", "NA"), ("1E5", "1E5")]
)
def test_a_placeholder_is_no_patient(cell, patient_id):
    assert read(CLEAN.replace("0042", cell))["/cohort/a/é.jpg"].patient_id == patient_id


def test_parquet_types_become_text_and_days():
    table = pa.table({"Path": ["b.jpg"], "patient_id": [7], "taken_on": [datetime(2024, 3, 25, 9)]})
    pq.write_table(table, sink := io.BytesIO())
    listed = read(sink.getvalue(), location="s3://bucket/cohort/m.parquet")
    assert listed == {"s3://bucket/cohort/b.jpg": Identity("7", None, date(2024, 3, 25))}


@pytest.mark.parametrize(
    ("text", "keep", "message"),
    [
        ("Title\n" + CLEAN.replace("2024-03-25", "01/02/2024"), [], "line 4: .* could be .*YYYY"),
        (CLEAN.replace("right", "both"), [], "line 3: the eye 'both'"),
        (CLEAN + "b.jpg,8,right,,\n", [], "line 4: .* listed above"),
        (CLEAN.replace("0042", "4.85777E+11"), [], "line 2: .* lost digits"),
        (CLEAN + ",8,right,,\n", [], "line 4: the path is empty"),
        (CLEAN.replace("Ann", '"Ann'), [], "unexpected end"),
        ("path\na,b.jpg\n", [], "line 2: more cells"),
        (CLEAN.replace("path", "where"), [], "no column 'path'"),
        (CLEAN.replace("patient_id", "Kennung"), [], "--column 'patient_id=Kennung'"),
        (CLEAN.replace("taken_on", "Camera Date").replace("2024-03-25", "tbc"), [], "Camera Date"),
        (CLEAN.replace("name", "View").replace("Ann", "disc").replace("Bob", ""), [], "field=View"),
        (CLEAN.replace("eye", "Auge"), [], "--column 'eye=Auge'"),
        (CLEAN.replace("taken_on", "Datum"), [], "--column 'taken_on=Datum'"),
        (CLEAN.replace("taken_on,name", "date,Visit Date"), [], "both 'date' and 'Visit Date'"),
        (CLEAN.replace("name", "Eye"), [], "two columns 'eye'"),
        (CLEAN, ["site"], "no column 'site'"),
        (CLEAN.encode().replace(b"0042", b"\xe942"), [], "line 2: not UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(text, keep, message):
    with pytest.raises(UsageError, match=message):
        read(text, keep)


@pytest.mark.parametrize(
    "text", ["2024-02-03", "20240203", "2024/2/3", "2024-02-03T23:30:00-05:00", "3 Feb 2024"]
)
def test_dates_with_one_reading(text):
    assert parse_day(text) == date(2024, 2, 3)


@pytest.mark.parametrize("text", ["03.02.2024", "13/02/24", "Feb 2024", "45325", "2024-02-30"])
def test_dates_with_two_readings_or_none(text):
    with pytest.raises(ValueError, match="YYYY-MM-DD"):
        parse_day(text)


@pytest.mark.parametrize("option", ["patient_id=Kennung", "kennung = Patient ID"])
def test_any_header_can_be_mapped(option):
    assert read(CLEAN.replace("patient_id", "Kennung"), column=[option]) == EXPECTED


def test_a_column_can_be_done_without():
    listed = read(CLEAN.replace("patient_id", "Kennung"), column=["patient_id="])
    assert {identity.patient_id for identity in listed.values()} == {None}


def test_an_order_settles_a_date_and_is_held_to():
    assert [parse_day("01/02/2024", order).month for order in ("dmy", "mdy")] == [2, 1]
    assert parse_day("2024-02-01", "dmy") == parse_day("1 Feb 24", "dmy") == date(2024, 2, 1)
    with pytest.raises(ValueError, match="in the order dmy"):
        parse_day("02/13/2024", "dmy")
