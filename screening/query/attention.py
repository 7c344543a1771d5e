"""What a results folder needs a person for, apart from grading."""

from datetime import date

from pydantic import BaseModel

from screening.query.views import Connection, with_views
from screening.results.folder import ResultsFolder

MOST_LISTED = 20


class Conflict(BaseModel):
    conflict: str
    patient_id: str | None
    taken_on: date | None
    eye: str | None
    path: str | None


class Attention(BaseModel):
    waiting: int
    """Files that a run has listed, and not screened yet."""
    conflict_count: int
    conflicts: list[Conflict]
    """The first of them."""


def read_attention(folder: ResultsFolder) -> Attention:
    def ask(connection: Connection) -> Attention:
        waiting = connection.sql("SELECT count(*) FROM waiting WHERE why IN ('new', 'changed')")
        found = connection.sql(
            "FROM conflicts ORDER BY conflict, sha256, patient_id, path"
        ).to_arrow_table()
        first = [Conflict(**row) for row in found[:MOST_LISTED].to_pylist()]
        return Attention(
            waiting=waiting.fetchall()[0][0], conflict_count=len(found), conflicts=first
        )

    return with_views(folder, ask)
