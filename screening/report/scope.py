"""The part of the results that a report covers."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from duckdb import DuckDBPyConnection

from screening.errors import UsageError
from screening.query.views import literal

Row = dict[str, Any]

LAST_RUN = "last"


@dataclass(frozen=True)
class Scope:
    run: str | None = None
    patient: str | None = None
    since: date | None = None
    """The first day of screening, in UTC."""

    @property
    def words(self) -> str:
        parts = {"run": self.run, "patient": self.patient, "what was screened since": self.since}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)


def narrow(connection: DuckDBPyConnection, scope: Scope) -> Scope:
    """Make the view `covered`: the images in scope. Returns the scope with its run named."""
    if scope.run == LAST_RUN:
        (last,) = fetch(connection, "SELECT arg_max(run_id, screened_at) AS id FROM images")
        scope = replace(scope, run=last["id"])
    terms = {"run_id =": scope.run, "patient_id =": scope.patient, "screened_at >=": scope.since}
    conditions = [f"{term} {literal(str(v))}" for term, v in terms.items() if v is not None]
    connection.execute(f"CREATE VIEW covered AS FROM images WHERE {' AND '.join(conditions) or 1}")
    named = scope.run is not None or scope.patient is not None
    if named and not fetch(connection, "SELECT 1 FROM covered LIMIT 1"):
        # An empty worklist must not be what a typing error looks like.
        raise UsageError(f"No image belongs to {scope.words}. Check the spelling.")
    return scope


def fetch(connection: DuckDBPyConnection, sql: str, **parameters: object) -> list[Row]:
    return list(connection.sql(sql, params=parameters).to_arrow_table().to_pylist())
