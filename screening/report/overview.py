"""The totals on a report's first page. They count every image in scope, listed or not."""

from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

from screening.report.scope import Row, Scope, fetch
from screening.report.wording import ACTIONS, GRADES

RUNS_SHOWN = 30
REPLACED_SHOWN = 200


@dataclass(frozen=True)
class Overview:
    images: int
    patients: int
    unidentified: int
    """Images with no patient id."""
    actions: dict[str, int]
    visits: dict[str, int]
    """By the `patients` view's action."""
    grades: dict[int, int]
    ungradable: dict[str, int]
    """By reason, the commonest first."""
    unreadable: dict[str, int]
    runs: list[Row]
    replaced: list[Row]
    """Referrals whose photographs were overwritten, and so have no row in `images`."""


def read_overview(connection: DuckDBPyConnection, scope: Scope) -> Overview:
    def count(column: str, source: str) -> dict[Any, int]:
        sql = f"SELECT {column}, count(*) FROM {source} GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(connection.execute(sql).fetchall())

    (totals,) = fetch(
        connection,
        """SELECT count(*) AS images, count(DISTINCT patient_id) AS patients,
            count(*) - count(patient_id) AS unidentified FROM covered""",
    )
    visits = """patients p SEMI JOIN covered c
        ON p.patient_id = c.patient_id AND p.taken_on IS NOT DISTINCT FROM c.taken_on"""
    by_action = ", ".join(f"count(*) FILTER (action = '{each}') AS {each}" for each in ACTIONS)
    grades = count("grade", "covered WHERE grade IS NOT NULL")
    return Overview(
        **totals,
        actions=count("action", "covered"),
        visits=count("action", visits),
        grades=dict.fromkeys(range(len(GRADES)), 0) | grades if grades else {},
        ungradable=count("reason", "covered WHERE status = 'ungradable'"),
        unreadable=count("reason", "covered WHERE status = 'error'"),
        runs=fetch(
            connection,
            f"""SELECT run_id, max(screened_at) AS screened_at, max(model) AS model,
                count(*) AS images, {by_action}
            FROM covered GROUP BY run_id ORDER BY 2 DESC LIMIT {RUNS_SHOWN}""",
        ),
        replaced=fetch(
            connection,
            f"""FROM _pictures WHERE kind = 'replaced' AND action = 'refer'
                AND ($patient IS NULL OR patient_id = $patient)
                AND ($everything OR patient_id = $patient OR path IN (SELECT path FROM covered))
            ORDER BY screened_at DESC LIMIT {REPLACED_SHOWN}""",
            patient=scope.patient,
            everything=not scope.words,
        ),
    )
