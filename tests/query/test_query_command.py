import csv
import json
import signal
import threading

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from screening import ScreeningError, UsageError, query_results
from screening.cli.app import app
from tests.query.made_up import image, store_run

FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", '=HYPERLINK("a","b")']
PLAIN = ["0042", "a=b", "[red]é[/red]", "\x1b[2J"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    output = tmp_path_factory.mktemp("query") / "it's [1] *?" / "grade=9"
    return store_run(output, [image("refer", patient) for patient in FORMULAS + PLAIN])


def query(*arguments):
    return CliRunner().invoke(app, ["query", *map(str, arguments)], catch_exceptions=False)


def test_a_folders_name_is_neither_a_pattern_nor_a_column(results):
    (results / "images/._part.parquet").write_bytes(b"left by a copy from a Mac")
    assert query_results(results, "SELECT DISTINCT grade FROM images").to_pylist() == [{"grade": 2}]


def test_a_table_shows_text_as_it_is(results):
    printed = query(results, "SELECT patient_id, taken_on, screened_at FROM images").stdout
    assert "[red]é[/red]" in printed and r"\x1b[2J" in printed and "\x1b" not in printed
    assert "NULL" in printed and "2026-07-01 00:00:00+00" in printed


def test_a_table_that_is_cut_says_so(results):
    result = query(results, "SELECT * FROM range(100, 200)", "--rows", 3)
    assert result.stdout.split()[2:] == ["100", "101", "102"]
    assert "Only the first 3 rows" in result.stderr


def test_formulas_stay_text_in_a_csv(results, tmp_path):
    sql = """SELECT patient_id AS "=a", -1.5 AS "b""c", patient_id::ENUM('=1+1') AS d, NULL AS e
        FROM images WHERE patient_id = '=1+1'"""
    query(results, sql, "--to", tmp_path / "one.csv")
    query(results, "SELECT patient_id FROM images ORDER BY 1 DESC", "--to", tmp_path / "all.CSV")
    with (tmp_path / "one.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=a", 'b"c', "d", "e"], ["'=1+1", "-1.5", "'=1+1", ""]]
    with (tmp_path / "all.CSV").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)][1:] == [
            "'" * (text in FORMULAS) + text for text in sorted(FORMULAS + PLAIN, reverse=True)
        ]


def test_parquet_keeps_every_value(results, tmp_path):
    result = query(results, "FROM images;", "--to", tmp_path / "all.parquet")
    assert "Wrote 12 rows" in result.stdout
    assert set(pq.read_table(tmp_path / "all.parquet")["patient_id"].to_pylist()) == {
        *FORMULAS,
        *PLAIN,
    }


@pytest.mark.parametrize(
    "sql",
    [
        "DESCRIBE runs",
        "SUMMARIZE patients",
        "PIVOT (SELECT action, grade FROM images) ON action",
        "SELECT path, path FROM images -- twice",
        "CREATE TEMP TABLE a AS FROM images; FROM a",
    ],
)
def test_duckdbs_other_kinds_of_query_work(results, tmp_path, sql):
    assert len(query(results, sql).stdout.splitlines()) > 2
    query(results, sql, "--to", tmp_path / "a.csv")
    assert len((tmp_path / "a.csv").read_text().splitlines()) > 1


def test_runs_have_their_counts_and_settings(results):
    (run,) = query_results(results, "SELECT run_id, screened, settings FROM runs").to_pylist()
    assert (run["run_id"], run["screened"]) == ("night-1", 12)
    assert json.loads(run["settings"])["rescreen"] is False


def test_no_extension_is_downloaded(results):
    sql = "SELECT current_setting('autoinstall_known_extensions') AS allowed"
    assert query_results(results, sql).to_pylist() == [{"allowed": False}]


@pytest.mark.parametrize(
    ("sql", "to", "words"),
    [
        ("SELEC 1", "a.csv", "syntax error"),
        ("SELECT grad FROM images", "a.csv", "grade"),
        ("FROM image", "a.csv", "The views are images"),
        ("SELECT patient_id::INT FROM images", "a.csv", "Could not convert"),
        ("", "a.csv", "gives no table"),
        ("COPY images TO 'b.csv'", "a.csv", "--to FILE"),
        ("FROM images", "a.xlsx", ".csv or .parquet"),
        ("FROM images", "nowhere/a.csv", "Cannot write"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_an_earlier_file_alone(
    results, tmp_path, monkeypatch, sql, to, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(UsageError, match=words) as raised:
        query(results, sql, "--to", to)
    assert "\n" not in str(raised.value)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "earlier")]


def test_an_answer_is_not_written_among_the_tables(results):
    with pytest.raises(UsageError, match="part of the results"):
        query(results, "FROM images", "--to", results / "images/copy.parquet")


def test_a_damaged_part_is_named(tmp_path):
    (store_run(tmp_path, []) / "lesions/z.parquet").write_bytes(b"damaged")
    with pytest.raises(ScreeningError, match=r"z\.parquet") as raised:
        query(tmp_path, "FROM lesions")
    assert raised.value.exit_code == 1


def test_ctrl_c_stops_a_long_query(results):
    ctrl_c = threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    try:
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.start()
            query_results(results, "SELECT sum(hash(range)) FROM range(1e13::BIGINT)")
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, earlier)


def test_sql_that_is_not_utf_8_is_refused(results):
    with pytest.raises(UsageError, match="not UTF-8"):
        query_results(results, "SELECT 'caf\udce9'")
