"""What a results folder remembers about itself."""

import hashlib
import json
import secrets
from typing import Literal, Self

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
    """Salted digests of the patients and paths that must not come back."""

    @classmethod
    def read(cls, directory: Directory) -> Self | None:
        if (data := directory.read(layout.STATE)) is None:
            return None
        try:
            if json.loads(data)["format"] > layout.FORMAT:
                raise UsageError(
                    f"{directory.location} was written by a newer version. Upgrade screening."
                )
            return cls.model_validate_json(data)
        except (ValueError, KeyError, TypeError) as error:
            raise directory.damaged(layout.STATE) from error

    def save(self, draft: Draft, **changes: object) -> None:
        state = self.model_copy(update={**changes, "commit": draft.number})
        draft.put(layout.STATE, state.model_dump_json(indent=2).encode())

    def digest(self, kind: Literal["patient", "path"], value: str) -> str:
        return hashlib.sha256(f"{self.salt}:{kind}:{value}".encode()).hexdigest()

    def has_forgotten(self, path: str, patient_id: str | None) -> bool:
        return bool(self.forgotten) and (
            self.digest("path", path) in self.forgotten
            or (patient_id is not None and self.digest("patient", patient_id) in self.forgotten)
        )
