"""Times the examples of docs/queries.md on made-up results, which the job's own writer stores.

python benchmarks/queries.py FOLDER [--images 1000000] [--nights 365]
"""

import argparse
import contextlib
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import with_columns
from screening.findings.referral import weighed_features
from screening.models.model import Model, load_model
from screening.query.answers import query_results
from screening.results.folder import directory_at
from screening.results.runs import Run, new_run_id, save_run
from screening.results.staged import staged_schema
from screening.results.writer import Writer

PAGE = Path(__file__).parents[1] / "docs/queries.md"
LESIONS_PER_IMAGE, OUTLINE_POINTS = 30, 7
RESCREENED_SHARE = 0.05
BATCH = 5_000
FIRST_NIGHT = datetime(2025, 1, 1, tzinfo=UTC)


def examples() -> tuple[dict[str, str], dict[str, str]]:
    """The page's SQL by its heading, and its Python by the library that it imports."""
    page = PAGE.read_text("utf-8")
    sql = re.findall(r"^### ([^\n]+)\n[^#]*?```sql\n(.*?)```", page, re.MULTILINE | re.DOTALL)
    python = re.findall(r"```python\n(import (\w+).*?)```", page, re.DOTALL)
    return dict(sql), {library: code for code, library in python}


def noise(
    field: pa.Field, length: int, random: np.random.Generator, mask: np.ndarray | None = None
) -> pa.Array:
    """A column of about the size that real values have."""
    if field.name == "outline":
        values = random.integers(0, 16000, 2 * OUTLINE_POINTS * length).astype(np.float32) / 4
        points = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 2, np.int32), values)
        return pa.ListArray.from_arrays(
            np.arange(length + 1, dtype=np.int32) * OUTLINE_POINTS, points
        )
    if field.name == "features":
        names = pa.array(weighed_features(load_model().settings.decision))
        keys = names.take(np.tile(np.arange(len(names)), length))
        offsets = np.arange(length + 1, dtype=np.int32) * len(names)
        return pa.MapArray.from_arrays(offsets, keys, random.random(len(keys), np.float32))
    if pa.types.is_floating(field.type):
        return pa.array(random.random(length, np.float32), field.type, mask=mask)
    if pa.types.is_integer(field.type):
        return pa.array(random.integers(0, 4000, length), mask=mask).cast(field.type)
    return pa.nulls(length, field.type)


def made_up_rows(numbers: np.ndarray, images: int, model: Model, run: Run) -> pa.Table:
    """Each patient has two visits of two eyes. Scores are random, so they do not compress."""
    random, count = np.random.default_rng([numbers[0], run.started_at.toordinal()]), len(numbers)
    schema = staged_schema(model.classes)
    lesion_type = schema.field("lesions").type.value_type
    grade = random.choice(5, count, p=[0.7, 0.12, 0.12, 0.04, 0.02])
    judged = random.random(count) > 0.03
    weights = grade * judged
    lesions = random.multinomial(count * LESIONS_PER_IMAGE, weights / weights.sum())

    total = lesions.sum()
    classes = pc.take(pa.array(model.classes), random.integers(0, len(model.classes), total))
    found = [classes if f.name == "lesion_class" else noise(f, total, random) for f in lesion_type]
    patients = [f"{number % (images // 2) // 2:08d}" for number in numbers]
    known = {
        "path": [f"/archive/clinic-{n // 4 % 40:02d}/fundus/{n:09d}.jpg" for n in numbers],
        "action": np.where(judged, np.where(grade >= 2, "refer", "clear"), "recapture"),
        "status": np.where(judged, "ok", "ungradable"),
        "reason": np.where(judged, None, "blurred"),
        "grade": np.ma.array(grade.astype(np.int8), mask=~judged),
        "referable": np.ma.array(grade >= 2, mask=~judged),
        "patient_id": patients,
        "eye": np.where(numbers % 2, "left", "right"),
        "taken_on": np.datetime64("2024-01-01") + numbers // 2 * 730 // images,
        "extra": [[("cohort", f"clinic-{int(patient) % 40}")] for patient in patients],
        "sha256": [np.random.PCG64(n).random_raw(4).tobytes().hex() for n in numbers],
        "model": [model.label] * count,
        "grading": [model.grading] * count,
        "field": np.where(judged, "macula", None),
        "run_id": [run.run_id] * count,
        "screened_at": [run.started_at] * count,
        "lesions": pa.ListArray.from_arrays(
            np.append(0, lesions.cumsum()), pa.StructArray.from_arrays(found, fields=lesion_type)
        ),
    }
    columns = [
        known[f.name] if f.name in known else noise(f, count, random, ~judged) for f in schema
    ]
    return pa.table(columns, schema)


def write_results(output: Path, images: int, nights: int) -> None:
    """On one more night, another model screens a share of the images again."""
    writer, model = Writer(directory_at(output)), load_model()
    work = np.array_split(np.arange(images), nights)
    for night, numbers in enumerate([*work, np.arange(int(images * RESCREENED_SHARE))]):
        model = model.replace(name="newer") if night == nights else model
        started = FIRST_NIGHT + timedelta(night)
        run = Run(
            run_id=new_run_id(started),
            state="finished",
            source="/archive",
            output=str(output),
            model=model.label,
            started_at=started,
        )
        writer.adopt(model)
        for start in range(0, len(numbers), BATCH):
            rows = made_up_rows(numbers[start : start + BATCH], images, model, run)
            if night == nights:
                index = writer.index()
                seen = index["screened_at"].take(pc.index_in(rows["path"], index["path"]))
                rows = with_columns(rows, replaces=seen)
            writer.stage(rows)
        writer.publish()
        save_run(writer.directory, run)


def measure(name: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    print(f"| {name} | {time.perf_counter() - wall:.1f} | {time.process_time() - cpu:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Results that are in it already are used again.")
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--nights", type=int, default=365)
    options = parser.parse_args()
    output = options.folder.resolve() / "results"
    if not output.exists():
        write_results(output, options.images, options.nights)
    for table in ("images", "lesions"):
        rows = query_results(output, f"SELECT count(*) FROM {table}")[0][0].as_py()
        print(f"{rows:,} {table} in {len(list((output / table).iterdir()))} parts")

    print("| question | seconds | CPU seconds |\n| --- | --- | --- |")
    sql, python = examples()
    for question, text in sql.items():
        measure(question, partial(query_results, output, text))
    with contextlib.chdir(output.parent):
        for library, code in python.items():
            measure(f"Referred images, with {library}", partial(exec, code, {}))


if __name__ == "__main__":
    main()
