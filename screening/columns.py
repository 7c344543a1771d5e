"""Every column of the results, defined once with its type and meaning."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from screening.errors import UsageError

CLASS = "<class>"
"""A column with this in its name stands once for each of the model's classes."""


class Column(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str


TEXT, SCORE, COUNT = pa.string(), pa.float32(), pa.int32()

IMAGE_COLUMNS = (
    Column("path", TEXT, "Absolute path or URL of the file. The key."),
    Column(
        "action",
        TEXT,
        "`refer`, `clear`, `recapture` (ungradable) or `unjudged` (not read, or the model makes "
        "no decision). Never null. Whatever is not `clear` needs a person.",
    ),
    Column("status", TEXT, "`ok`, `ungradable` (read, but not fit to judge) or `error` (not read)."),
    Column("reason", TEXT, "A fixed code for why the status is not `ok`."),
    Column("detail", TEXT, "The reason in words."),
    Column("width", COUNT, "Of the photograph as a viewer shows it, after EXIF orientation."),
    Column("height", COUNT, "Likewise."),
    Column(f"{CLASS}_score", SCORE, "The score of the class's strongest candidate in the image, 0..1."),
    Column(f"{CLASS}_count", COUNT, "The image's rows of that class in `lesions`."),
    Column(f"{CLASS}_area", SCORE, "Their share of the visible retina."),
    Column("dr_score", SCORE, "Probability of any retinopathy."),
    Column("referral_score", SCORE, "Probability of grade 2 or worse, or of macular edema."),
    Column("referable", pa.bool_(), "Whether `referral_score` reaches the model's threshold."),
    Column("grade", pa.int8(), "International grade: 0 none, 1 mild, 2 moderate, 3 severe, 4 proliferative."),
    Column("edema_score", SCORE, "Probability of a risk of macular edema."),
    Column("quality_score", SCORE, "Fitness to be graded, 0..1."),
    Column("patient_id", TEXT, "From a manifest, the file's name or its DICOM header."),
    Column("eye", TEXT, "`left` or `right`, from the same places."),
    Column("taken_on", pa.date32(), "The day of the photograph, from the same places."),
    Column("extra", pa.map_(TEXT, TEXT), "The manifest columns named with `--keep`."),
    Column("file_size", pa.int64(), "Bytes."),
    Column("file_version", TEXT, "Modification time on a disk, ETag on S3."),
    Column("sha256", TEXT, "Of the bytes that were read."),
    Column("model", TEXT, "The model's name and hash."),
    Column("run_id", TEXT, "The run that wrote the row."),
    Column("screened_at", pa.timestamp("us", "UTC"), "When."),
    Column("cause", TEXT, "Why it was screened: `new`, `changed` or `rescreen`."),
)  # fmt: skip

LESION_COLUMNS = (
    Column("path", TEXT, "Its image's `path`."),
    Column("run_id", TEXT, "Its image's `run_id`."),
    Column("lesion_class", TEXT, "One of the model's classes."),
    Column("score", SCORE, "Probability that it is a real lesion, from the peak of its class's map."),
    Column("x", pa.float32(), "Centroid, in pixels of the photograph. The top-left pixel's center is (0, 0)."),
    Column("y", pa.float32(), "Likewise, downwards."),
    Column("x_min", COUNT, "The first column of pixels of its box."),
    Column("y_min", COUNT, "The first row."),
    Column("x_max", COUNT, "The last column."),
    Column("y_max", COUNT, "The last row."),
    Column("area", pa.float32(), "In pixels of the photograph."),
    Column(f"{CLASS}_score", SCORE, "Every class's score over this lesion."),
)  # fmt: skip


def image_schema(classes: Sequence[str]) -> pa.Schema:
    return _schema(IMAGE_COLUMNS, classes)


def lesion_schema(classes: Sequence[str]) -> pa.Schema:
    return _schema(LESION_COLUMNS, classes)


def check_class_names(classes: Sequence[str]) -> None:
    """Refuse names that would make a bad column, or one that exists."""
    for name in classes:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise UsageError(
                f"The class name {name!r} cannot be a column. Use a-z, digits and underscores."
            )
    for names in (image_schema(classes).names, lesion_schema(classes).names):
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"A class would make a second column {twice[0]!r}. Rename that class.")


def _schema(columns: Sequence[Column], classes: Sequence[str]) -> pa.Schema:
    return pa.schema(
        (column.name.replace(CLASS, name), column.type)
        for column in columns
        for name in (classes if CLASS in column.name else [""])
    )
