"""A clinic's archive and its results, screened by a stand-in for the networks.

Each file says in its last bytes what screening it gives. All else is the job's own code.
"""

import csv
import json
import os
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pyarrow as pa

from screening import query_results, screen_archive
from screening.columns import lesion_schema
from screening.findings.findings import blank_row, unread_row
from screening.job.workers.rows import Verdict
from screening.reading.formats import format_of, open_photograph
from screening.reasons import Reason
from screening.storage.stores import content_hash
from tests.archives import tiny_model
from tests.reading.encodings import dicom

DAY, LATER = "2024-02-13", "2025-02-13"
PATTERN = "{patient_id}_{eye}"
SIZE = 200


def picture(action, mark, field=None):
    """All have one size, so that only their content tells them apart."""
    return b"\n" + json.dumps([action, str(mark), field]).encode().ljust(SIZE)


def dicom_picture(action, mark, patient, eye, **tags):
    header = {"PatientID": patient, "ImageLaterality": eye, "StudyDate": DAY.replace("-", "")}
    pixels = np.frombuffer(picture(action, mark).ljust(300), np.uint8).reshape(10, 10, 3)
    return dicom(pixels, **header | tags)


class Scripted:
    """In the place of `Isolated`."""

    def __init__(self, module, arguments, threads, spare):
        self.model = arguments[0]

    def __call__(self, files):
        return [self._verdict(data) for data in files]

    def close(self):
        pass

    def _verdict(self, data):
        action, _, field = json.loads(data.rpartition(b"\n")[2])
        facts = {"sha256": content_hash(data), "file_size": len(data), "field": field}
        if format_of(data) == "DICOM":
            facts |= open_photograph(data).columns
        if action in ("recapture", "unjudged"):
            reason = Reason.BLURRED if action == "recapture" else Reason.CORRUPT
            return Verdict(unread_row(self.model, reason) | facts)
        count = 2 * (action == "refer")
        row = {
            "status": "ok",
            "action": action,
            "grade": count,
            "spot_count": count,
            "geometry": {},
        }
        row |= {
            "spot_score": 0,
            "smudge_score": 0,
            "smudge_count": 0,
            "grading": self.model.grading,
        }
        lesions = pa.Table.from_pylist(
            [{"lesion_class": "spot"}] * count, lesion_schema(self.model.classes)
        )
        return Verdict(blank_row(self.model) | row | facts, lesions)


@contextmanager
def scripted():
    with (
        mock.patch("screening.job.workers.worker.Isolated", Scripted),
        mock.patch("screening.job.archive.head_start", lambda *_: nullcontext()),
    ):
        yield


class Clinic:
    def __init__(self, folder, output=None):
        self.archive, self.manifest = folder / "archive", folder / "cohort.csv"
        self.output = output or folder / "results"
        self.archive.mkdir()
        self._clock = 1.8e9

    def put(self, name, data):
        """Each file is newer than those before it."""
        path = self.archive / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        self._clock += 60
        os.utime(path, (self._clock,) * 2)
        return path

    def visit(self, patient, left="clear", right="clear"):
        """Writes both eyes, and returns their rows of a manifest."""
        rows = []
        for eye, action in (("left", left), ("right", right)):
            self.put(f"{patient}_{eye}.jpg", picture(action, f"{patient} {eye}"))
            rows.append([f"{patient}_{eye}.jpg", patient, eye, DAY])
        return rows

    def write_manifest(self, rows):
        with self.manifest.open("w", newline="") as file:
            header = ["path", "patient_id", "eye", "taken_on", "field"]
            csv.writer(file).writerows([header, *([self.archive / n, *r] for n, *r in rows)])

    def run(self, rows=None, **options):
        """Over a manifest of these rows, or else over the folder. Returns the counts."""
        if rows is not None:
            self.write_manifest(rows)
        source = self.archive if rows is None else self.manifest
        options = {"model": tiny_model(), "ray": False, "allow_empty": True} | options
        with scripted():
            return screen_archive(source, self.output, **options).counts

    def ask(self, sql):
        return [tuple(row.values()) for row in query_results(self.output, sql).to_pylist()]

    def visits(self):
        """By patient, the reason why their visit is incomplete, or else its action."""
        sql = "SELECT patient_id, coalesce(reason, action) FROM patients WHERE patient_id NOT NULL"
        found = self.ask(sql)
        assert len(dict(found)) == len(found)
        return dict(found)
