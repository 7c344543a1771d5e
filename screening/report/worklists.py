"""Chooses the images that a report lists, and groups them by visit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from duckdb import DuckDBPyConnection

from screening.report.scope import Row, fetch

URGENCY = """priority DESC NULLS LAST, CASE WHEN grade >= 2 THEN grade END DESC NULLS LAST,
    greatest(referral_score, other_score) DESC NULLS LAST"""
RECENCY = "coalesce(taken_on, screened_at::DATE) DESC"
SAME_VISIT = "a.patient_id = b.patient_id AND a.taken_on IS NOT DISTINCT FROM b.taken_on"


@dataclass(frozen=True)
class Visit:
    rows: list[Row]
    """Those of its images that are on the list."""
    action: str | None = None
    """From the `patients` view, as are the next two. None without a patient id."""
    reason: str | None = None
    images: int = 1


@dataclass(frozen=True)
class Worklist:
    name: str
    title: str
    purpose: str
    action: str
    total: int
    """The images in scope with that action."""
    visits: list[Visit]
    shown: int


def read_worklists(
    connection: DuckDBPyConnection,
    classes: Sequence[str],
    totals: Mapping[str, int],
    limit: int,
    sample: int,
    seed: int,
) -> list[Worklist]:
    def listed(name: str, title: str, purpose: str, action: str, order: str, most: int) -> Worklist:
        rows = fetch(
            connection,
            f"FROM covered WHERE action = $action ORDER BY {order}, path LIMIT $most",
            action=action,
            most=most,
        )
        fellows = _fellow_images(connection, rows, most) if action == "refer" else []
        visits = _visits(connection, rows + fellows)
        return Worklist(name, title, purpose, action, totals.get(action, 0), visits, len(rows))

    # Under a model that makes no decision, its findings are all that there is to rank by.
    findings = f"greatest({', '.join(f'{name}_score' for name in classes) or 0}) DESC NULLS FIRST"
    return [
        listed(
            "worklist",
            "Referrals",
            "The urgent first, then by grade and score, with the rest of each visit.",
            "refer",
            URGENCY,
            limit,
        ),
        listed(
            "recapture",
            "Recapture",
            "Not fit to judge, the latest first. A poor picture can hide disease.",
            "recapture",
            RECENCY,
            limit,
        ),
        listed(
            "unjudged",
            "Unjudged",
            "Not read, or the model makes no decision. Nobody has judged these eyes.",
            "unjudged",
            f"{findings}, {RECENCY}",
            limit,
        ),
        listed(
            "cleared",
            "Cleared sample",
            "Drawn at random from the cleared images. This is where a missed disease is found.",
            "clear",
            f"md5('{seed:d}:' || path)",
            sample,
        ),
    ]


def visit_key(row: Row) -> tuple[object, ...]:
    return (row["path"],) if row["patient_id"] is None else (row["patient_id"], row["taken_on"])


def _fellow_images(connection: DuckDBPyConnection, rows: Sequence[Row], most: int) -> list[Row]:
    """The other images of these rows' visits. Each visit gets one before any gets two."""
    _register(connection, rows)
    return fetch(
        connection,
        f"""FROM (FROM images a SEMI JOIN chosen b ON {SAME_VISIT}) ANTI JOIN chosen USING (path)
        ORDER BY row_number() OVER (PARTITION BY patient_id, taken_on ORDER BY {URGENCY}, path),
            {URGENCY}, path
        LIMIT $most""",
        most=most,
    )


def _visits(connection: DuckDBPyConnection, rows: Sequence[Row]) -> list[Visit]:
    """In the order of each one's first row."""
    _register(connection, rows)
    verdicts = {
        visit_key(visit): (visit["action"], visit["reason"], visit["images"])
        for visit in fetch(connection, f"FROM patients a SEMI JOIN chosen b ON {SAME_VISIT}")
    }
    grouped = defaultdict(list)
    for row in rows:
        grouped[visit_key(row)].append(row)
    return [Visit(members, *verdicts.get(key, ())) for key, members in grouped.items()]


def _register(connection: DuckDBPyConnection, rows: Sequence[Row]) -> None:
    keys = pa.schema({"path": pa.string(), "patient_id": pa.string(), "taken_on": pa.date32()})
    connection.register("chosen", pa.Table.from_pylist(rows, keys))
