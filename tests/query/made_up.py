"""Results folders of made-up rows, stored by the job's own writer."""

from datetime import UTC, date, datetime

from screening.models.model import load_model
from screening.results.folder import directory_at
from screening.results.runs import Counts, Run, save_run
from screening.results.staged import staged_rows
from screening.results.writer import Writer

MAY, JUNE = date(2026, 5, 1), date(2026, 6, 1)
OUTCOMES = {
    "refer": {"status": "ok", "referable": True, "grade": 2, "referral_score": 0.9},
    "clear": {"status": "ok", "referable": False, "grade": 0, "referral_score": 0.1},
    "recapture": {"status": "ungradable", "reason": "blurred", "detail": "Blurred."},
    "unjudged": {"status": "error", "reason": "corrupt", "detail": "Damaged."},
}


def image(action, patient_id=None, eye=None, taken_on=None, **columns):
    identity = {"patient_id": patient_id, "eye": eye, "taken_on": taken_on}
    return {"action": action, **OUTCOMES[action], **identity, **columns}


def store_run(output, images, night=1, model=None):
    """The rows' files do not exist. Returns `output`."""
    model, writer = model or load_model(), Writer(directory_at(output))
    started = datetime(2026, 7, night, tzinfo=UTC)
    run = Run(
        run_id=f"night-{night}",
        source="/gone",
        output=str(output),
        model=model.label,
        started_at=started,
        counts=Counts(screened=len(images)),
    )
    writer.adopt(model)
    seen = {row["path"]: row["screened_at"] for row in writer.index().to_pylist()}
    shared = {
        "model": model.label,
        "run_id": run.run_id,
        "screened_at": started,
        "grading": model.grading,
    }
    shared |= {f"{name}_{part}": 0 for name in model.classes for part in ("count", "score")}
    rows = [{"path": f"/gone/{night}-{n}.jpg"} | shared | row for n, row in enumerate(images)]
    rows = [{"sha256": row["path"]} | row | {"replaces": seen.get(row["path"])} for row in rows]
    writer.stage(staged_rows(model.classes, rows, [None] * len(rows)))
    writer.publish()
    save_run(writer.directory, run)
    return output
