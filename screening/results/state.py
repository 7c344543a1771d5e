"""What a results folder remembers about itself."""

import json
import secrets
from collections.abc import Set
from typing import Self

from pydantic import BaseModel, Field

from screening.errors import UsageError
from screening.results.directory import Directory
from screening.results.journal import Draft
from screening.storage import layout


class State(BaseModel, frozen=True):
    format: int = layout.FORMAT
    commit: int = 0
    """The commit that wrote this."""
    model: str
    """The label of the model that runs use, until one names another."""
    classes: tuple[str, ...]
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    forgotten: frozenset[str] = frozenset()
    """Salted digests of what must not come back: see `bars.py`."""
    paths_barred_at: float | None = None
    """When format 1 last barred a path, in seconds since 1970."""
    paths_of_patients: bool = False
    """Whether format 1 barred any of its paths because a patient was forgotten."""
    model_chosen: bool = False
    """Whether a run of this format has named the model."""

    @classmethod
    def read(cls, directory: Directory, name: str = layout.STATE) -> Self | None:
        data = directory.read(name)
        return None if data is None else cls.parse(directory, data)

    @classmethod
    def parse(cls, directory: Directory, data: bytes) -> Self:
        try:
            if json.loads(data)["format"] > layout.FORMAT:
                raise UsageError(
                    f"{directory.location} was written by a newer version. Upgrade screening."
                )
            return cls.model_validate_json(data)
        except (ValueError, KeyError, TypeError) as error:
            raise directory.damaged(layout.STATE) from error

    def save(self, draft: Draft, bars: Set[str] = frozenset(), **changes: object) -> Self:
        """`bars` are added to those that it has. None is ever taken away."""
        state = self.model_copy(
            update={**changes, "commit": draft.number, "forgotten": frozenset(bars)}
        )
        draft.commit.state = state.model_dump(mode="json")
        state = state.model_copy(update={"forgotten": self.forgotten | bars})
        draft.put(layout.STATE, state.model_dump_json(indent=2).encode())
        return state
