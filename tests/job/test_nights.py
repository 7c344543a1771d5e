"""One folder over many nights, without Ray."""

import json
import os
import subprocess
import sys
from datetime import date

import pytest

from screening import UsageError, screen_archive, write_report
from screening.columns import image_schema
from screening.inference.pipeline import Pipeline
from screening.reading.limits import MAX_BYTES
from screening.results.folder import ResultsFolder
from screening.results.forget import forget
from tests.archives import CLASSES, fill, photograph, rows_of, screening, tiny_model


def by_name(output):
    return {path.rpartition("/")[2]: row for path, row in rows_of(output).items()}


def test_every_file_gets_a_row_and_later_runs_do_only_what_changed(tmp_path):
    source, output = tmp_path / "in", tmp_path / "in/results"
    first, deleted, same = fill(source, 3)
    (source / "uploading.jpg").write_bytes(photograph()[:3000])
    (source / "empty.jpg").touch()
    (source / "Thumbs.db").touch()
    with (source / "huge.tif").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    run = screen_archive(source, output, model=tiny_model())
    before = by_name(output)
    assert {name: row["reason"] for name, row in before.items() if row["reason"]} == {
        "uploading.jpg": "truncated",
        "empty.jpg": "empty",
        "huge.tif": "too_large",
    }
    assert (run.state, run.counts.refer, run.counts.skipped, run.device) == (
        "finished",
        3,
        1,
        "cpu",
    )
    folder = ResultsFolder.open(output)
    assert folder.runs() == [run]
    assert folder.read("images").schema == image_schema(CLASSES)
    alone = Pipeline(tiny_model()).screen(same.read_bytes())
    assert len(alone.lesions) > 0
    assert before[same.name]["sha256"] == alone.summary["sha256"]
    assert before[same.name]["spot_score"] == pytest.approx(alone.summary["spot_score"], abs=0.01)

    first.write_bytes(photograph("retaken"))
    deleted.unlink()
    (source / "uploading.jpg").write_bytes(photograph("whole"))
    run = screen_archive(f"{source}/../in/", output)
    after = by_name(output)
    changed = {name for name in before if after[name] != before[name]}
    assert changed == {first.name, "uploading.jpg"}
    assert {(after[name]["cause"], after[name]["status"]) for name in changed} == {
        ("changed", "ok")
    }
    assert (run.counts.screened, len(folder.read("history"))) == (2, 2)


def test_a_folder_keeps_its_model_until_told_and_rescreens_on_request(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    fill(source, 3)
    screen_archive(source, output, model=tiny_model(), limit=2)
    assert sorted(by_name(output)) == ["001.jpg", "002.jpg"]
    better = tiny_model("better")
    assert screen_archive(source, output, model=better, limit=0).counts.from_earlier_models == 2
    run = screen_archive(source, output, rescreen=True)
    assert (run.counts.new, run.counts.rescreen, run.counts.from_earlier_models) == (1, 2, 0)
    assert {row["model"] for row in rows_of(output).values()} == {better.label}
    assert ResultsFolder.open(output).model(tiny_model().label) == tiny_model()
    with pytest.raises(UsageError, match="another output folder"):
        screen_archive(source, output, model=tiny_model("other", ("drusen",)))


def test_a_manifest_gives_corrects_and_never_erases_identity(tmp_path):
    source, output, manifest = tmp_path / "in", tmp_path / "out", tmp_path / "cohort.csv"
    fill(source, 2)
    header = "path,patient_id,eye,taken_on,site,name\n"
    manifest.write_text(f"{header}in/000.jpg,0042,OS,2024-02-13,north,Ann\nin/late.jpg,7,,,,\n")
    screen_archive(manifest, output, model=tiny_model(), keep=["site"])
    assert by_name(output)["late.jpg"]["reason"] == "missing"
    assert screen_archive(manifest, output, keep=["site"]).counts.planned == 0

    manifest.write_text(f"{header}in/000.jpg,0043,,,south,Ann\n")
    run = screen_archive(manifest, output, keep=["site"])
    assert (run.counts.corrected, run.counts.screened) == (1, 0)
    (source / "late.jpg").write_bytes(photograph())
    (source / "000.jpg").touch()
    screen_archive(source, output)
    rows = by_name(output)
    identity = [rows["000.jpg"][name] for name in ("patient_id", "eye", "taken_on", "extra")]
    assert identity == ["0043", "left", date(2024, 2, 13), [("site", "south")]]
    assert (rows["late.jpg"]["status"], rows["late.jpg"]["patient_id"]) == ("ok", "7")

    forget(output, patient="0043")
    run = screen_archive(source, output)
    assert (run.counts.forgotten, sorted(by_name(output))) == (1, ["001.jpg", "late.jpg"])


def test_a_night_with_nothing_new_imports_neither_ray_nor_torch(tmp_path):
    fill(tmp_path / "in", 1)
    screen_archive(tmp_path / "in", tmp_path / "out", model=tiny_model())
    (tmp_path / "in/dead.jpg").symlink_to("gone")
    script = (
        "import sys, screening, subprocess; subprocess.Popen.__init__ = None\n"
        "screening.screen_archive('in', 'out', ray=True)\n"
        "print({'ray', 'torch'} & set(sys.modules))"
    )
    night = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (night.stdout, night.stderr) == (b"set()\n", b"")


def test_a_dry_run_writes_nothing(tmp_path, model_file):
    fill(tmp_path / "in", 2)
    said = screening("run", tmp_path / "in", tmp_path / "out", "--model", model_file, "--dry-run")
    assert "Would screen 2 of 2 files" in said.stdout
    assert "001.jpg" in said.stderr
    assert os.listdir(tmp_path) == ["in"]


def test_a_run_on_s3_asks_once_for_each_object_and_leaves_no_secret(s3, bucket, relay, model_file):
    s3.pipe({f"{bucket}/in/{name}.jpg": photograph(name) for name in ("1_L", "1_R", "2_L")})
    command = ("run", f"{bucket}/in", f"{bucket}/out", "--model", model_file, "--json")
    relay.edit = lambda body: body.replace(b">STANDARD<", b">GLACIER<", b"in/1_L" in body)
    done = screening(*command, "--name-pattern", "{patient_id}_{eye}")
    assert (done.returncode, json.loads(done.stdout)["counts"]["refer"]) == (0, 2)
    rows = by_name(f"{bucket}/out")
    assert (rows["1_L.jpg"]["reason"], rows["1_R.jpg"]["eye"]) == ("archived", "right")

    relay.edit = lambda body: body
    assert screen_archive(f"{bucket}/in/", f"{bucket}/out").counts.refer == 1
    assert screen_archive(f"{bucket}/in", f"{bucket}/out").counts.planned == 0
    asked = [method for method, path in relay.requests if path.endswith(".jpg")]
    assert asked == ["GET", "GET", "HEAD", "GET"]
    written = b"".join(s3.cat(f"{bucket}/out", recursive=True, on_error="omit").values())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert os.environ[name].encode() not in written + done.stderr.encode()


def test_a_later_run_does_not_record_a_forgotten_patients_folder(tmp_path):
    source, output = tmp_path / "P-77", tmp_path / "out"
    source.mkdir()
    (source / "left.jpg").touch()
    screen_archive(source, output, model=tiny_model(), name_pattern="{patient_id}/{eye}")
    forget(output, patient="P-77")
    assert screen_archive(source, output).counts.forgotten == 1
    assert [run.source for run in ResultsFolder.open(output).runs()] == ["(forgotten)"] * 2


def test_a_report_inside_the_source_is_not_screened(tmp_path):
    archive, results = tmp_path / "archive", tmp_path / "results"
    archive.mkdir()
    (archive / "empty.jpg").touch()
    screen_archive(archive, results, model=tiny_model())
    write_report(results, to=archive / "site")
    assert screen_archive(archive, results).counts.listed == 1


def test_results_inside_the_source_are_not_counted_as_skipped(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "Thumbs.db").touch()
    screen_archive(tmp_path, tmp_path / "results", model=tiny_model())
    assert screen_archive(tmp_path, tmp_path / "results").counts.skipped == 1
