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


TEXT, SCORE, COUNT, PIXELS = pa.string(), pa.float32(), pa.int32(), pa.float32()
CLAIMED = ("patient_id", "eye", "taken_on", "field")
"""What several sources may say of one photograph."""
GEOMETRY = pa.struct(
    [*((name, PIXELS) for name in ("left", "top", "step_x", "step_y")), ("width", COUNT), ("height", COUNT)]
)  # fmt: skip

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
    Column("referable", pa.bool_(), "Whether `referral_score` reaches the model's threshold. It is about diabetic disease alone."),
    Column("grade", pa.int8(), "The best estimate of the international grade, whatever the threshold: 0 none, 1 mild, 2 moderate, 3 severe, 4 proliferative."),
    Column("edema_score", SCORE, "Probability of maculopathy: exudates within a disc diameter of the fovea."),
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
    Column("cause", TEXT, "Why it got this row: `new`, `changed`, `rescreen`, or `copy` of a file that has one."),
    Column("referral_reason", TEXT, "`retinopathy`, `maculopathy` or `other_finding`. Null unless `action` is `refer`."),
    Column("priority", TEXT, "`urgent` (likely grade 3 or 4) or `routine`. Null unless `action` is `refer`."),
    Column("other_score", SCORE, "Probability of a serious finding that is not diabetic. It can make `action` `refer`."),
    Column("disc_x", PIXELS, "The optic disc's center, in pixels of the photograph. Null if it is not in view."),
    Column("disc_y", PIXELS, "Likewise."),
    Column("disc_diameter", PIXELS, "Likewise."),
    Column("fovea_x", PIXELS, "Likewise, for the fovea."),
    Column("fovea_y", PIXELS, "Likewise."),
    Column("field", TEXT, "A manifest's `field`, or else what the picture is centered on: `macula`, `disc` or `other`."),
    Column("said_by", pa.struct((name, TEXT) for name in CLAIMED), "Where each of those four came from: `manifest`, `name` or `file`."),
    Column("possible_patients", pa.list_(TEXT), "For a name that misses the name pattern, the ids that it may hold."),
    Column("patient_issuer", TEXT, "DICOM's Issuer of Patient ID."),
    Column("study_uid", TEXT, "DICOM's Study Instance UID."),
    Column("series_uid", TEXT, "DICOM's Series Instance UID."),
    Column("instance_uid", TEXT, "DICOM's SOP Instance UID."),
    Column("accession_number", TEXT, "DICOM's Accession Number."),
    Column("geometry", GEOMETRY, "Where the networks' frame lies on the photograph: its corner, the size of one of its pixels, and how many it has."),
    Column("features", pa.map_(TEXT, SCORE), "The numbers from which the model's heads made the scores."),
    Column("grading", TEXT, "A hash of the model less its thresholds. Grades with the same one can be compared."),
    Column("file_stamp", TEXT, "On a disk, the change time and inode, which show a replacement that kept the size and time."),
    Column("replaced_by", TEXT, "Only in `history`: `new_content`, `rescreen`, `correction` or `loss`."),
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
    Column("fovea_distance", pa.float32(), "From its centroid to the fovea, in disc diameters."),
    Column("sector", TEXT, "Its subfield of the ETDRS grid: `central`; `inner_` or `outer_` with `superior`, `inferior`, `nasal` or `temporal`; or `outside`."),
    Column("outline", pa.list_(pa.list_(PIXELS)), "Its polygon, as [x, y] points."),
)  # fmt: skip


def image_schema(classes: Sequence[str]) -> pa.Schema:
    # Format 1 allowed a class `other`, whose score keeps its column.
    columns = [c for c in IMAGE_COLUMNS if not (c.name == "other_score" and "other" in classes)]
    return _schema(columns, classes)


def lesion_schema(classes: Sequence[str]) -> pa.Schema:
    return _schema(LESION_COLUMNS, classes)


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns. Those that `rows` lacks are null."""
    present = set(rows.column_names)
    columns = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.table(columns, schema=schema)


def with_columns(rows: pa.Table, **columns: object) -> pa.Table:
    """Sets columns that exist. One value stands for a whole column of it."""
    for name, values in columns.items():
        field = rows.schema.field(name)
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.repeat(pa.scalar(values, field.type), len(rows))
        rows = rows.set_column(rows.schema.get_field_index(name), field, values.cast(field.type))
    return rows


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
