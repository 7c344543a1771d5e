from datetime import UTC, datetime

import pytest

from screening.errors import UsageError
from screening.results.folder import ResultsFolder
from screening.results.forget import forget
from screening.results.runs import Run, save_run
from tests.archives import everything_in, made_up, new_writer, publish, rows_of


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
    assert not [text for text in everything_in(output) if "P-77" in text]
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
