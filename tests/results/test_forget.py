import io
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from screening.errors import UsageError
from screening.results.folder import ResultsFolder, save_run
from screening.results.forget import forget
from screening.results.runs import Run
from tests.archives import made_up, new_writer, publish, rows_of


def everything_in(writer):
    """Every name and every file's content, with Parquet unpacked."""
    store = writer.directory.store
    for file in store.walk(writer.directory.location, lambda _: True):
        data = store.read(file.path)
        is_table = data.startswith(b"PAR1")
        yield file.path + str(pq.read_table(io.BytesIO(data)).to_pylist() if is_table else data)


def test_no_trace_of_a_patient_stays_and_none_comes_back(output):
    writer = new_writer(output)
    publish(writer, ["/in/P-77/1.jpg"])
    publish(writer, ["/in/P-77/1.jpg", "/in/P-77/2.jpg"], patient_id="P-77")
    publish(writer, ["/in/other.jpg"], patient_id="Jones")
    writer.stage(made_up(["/in/P-77/3.jpg"], patient_id="P-77"))
    writer.directory.write("report/pages/1.html", b"P-77")
    run = Run(run_id="r", source="/in/P-77", output="", model="", started_at=datetime.now(UTC))
    save_run(writer.directory, run)

    receipt = forget(output, patient="P-77")
    assert (receipt.images, receipt.history_rows) == (3, 1)
    assert len(writer.directory.names("receipts")) == 1
    publish(writer, ["/in/P-77/1.jpg"])
    publish(writer, ["/in/P-77/new.jpg"], patient_id="P-77")
    assert list(rows_of(output)) == ["/in/other.jpg"]
    assert not [text for text in everything_in(writer) if "P-77" in text]
    assert forget(output, patient="P-77").images == 0


def test_an_image_that_turned_out_to_be_anothers_stays(tmp_path):
    writer = new_writer(tmp_path)
    publish(writer, ["/a.jpg"], patient_id="wrong")
    publish(writer, ["/a.jpg"], patient_id="right")
    forget(tmp_path, patient="wrong")
    assert rows_of(tmp_path)["/a.jpg"]["patient_id"] == "right"
    assert len(ResultsFolder.open(tmp_path).read("history")) == 0


def test_a_path_may_be_relative(tmp_path, monkeypatch):
    publish(new_writer(tmp_path / "out"), [f"{tmp_path}/a.jpg", f"{tmp_path}/b.jpg"])
    monkeypatch.chdir(tmp_path)
    forget("out", path="a.jpg")
    assert list(rows_of("out")) == [f"{tmp_path}/b.jpg"]


def test_a_typing_error_bars_nobody(tmp_path):
    writer = new_writer(tmp_path)
    publish(writer, ["/a.jpg"], patient_id="0042")
    with pytest.raises(UsageError, match="nothing was forgotten"):
        forget(tmp_path, patient="42")
    publish(writer, ["/b.jpg"], patient_id="42")
    assert len(rows_of(tmp_path)) == 2
