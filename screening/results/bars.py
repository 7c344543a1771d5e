"""What `forget` keeps out: the person and the content, but not a name, which may be used again.

Each bar is a salted digest of one of these.

patient   an id
content   a photograph's SHA-256, unless it is another patient's too
placed    a file's name, content and patient together, for what `content` cannot bar
removed   a content and the patient whom it was filed under
file      a name and a size: worth hashing before it is screened
size      the same, as a weaker hint
named     a path that no record may quote
path      all that format 1 kept of a file
lifted    such a path, at which a source has named another patient
"""

import hashlib
import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

from screening.results.state import State
from screening.storage.locations import name_of

Kind = Literal[
    "patient", "content", "placed", "removed", "file", "size", "named", "path", "lifted", "source"
]
Row = Mapping[str, Any]

WORD_EDGES = re.compile(r"(?<![^\W_])|(?![^\W_])")
LONGEST_QUOTE = 1024


@dataclass(frozen=True)
class Bars:
    state: State

    def __bool__(self) -> bool:
        return bool(self.state.forgotten)

    def digest(self, kind: Kind, *values: object) -> str:
        text = "\0".join(map(str, values))
        return hashlib.sha256(
            f"{self.state.salt}:{kind}:{text}".encode(errors="replace")
        ).hexdigest()

    def has(self, kind: Kind, *values: object) -> bool:
        return self.digest(kind, *values) in self.state.forgotten

    def names_patient(self, row: Row) -> bool:
        return row["patient_id"] is not None and self.has("patient", row["patient_id"])

    def may_name_patient(self, row: Row, known: Callable[[], Container[str]]) -> bool:
        """For a name that misses the pattern: it holds a forgotten id, and no `known` one."""
        ids = [] if row["patient_id"] else row["possible_patients"] or []
        gone = [each for each in ids if self.has("patient", each)]
        return bool(gone) and not any(each in known() for each in ids if each not in gone)

    def stops_content(self, path: str, content: str | None, patient: str | None) -> bool:
        """`content` is the file's SHA-256, or its version where it could not be read."""
        return self.has("content", content) or self.has("placed", name_of(path), content, patient)

    def stops_path(self, path: str) -> bool:
        old = self.state.paths_barred_at is not None
        return old and self.has("path", path) and not self.has("lifted", path)

    def against_file(
        self, path: str, size: int | None, content: str | None, patient: str | None
    ) -> Iterator[str]:
        """The digests that keep this file out, whether a source names its patient or none."""
        name = name_of(path)
        yield from (self.digest("placed", name, content, who) for who in (patient, None))
        yield from (
            self.digest("file", name, size),
            self.digest("size", size),
            self.digest("named", path),
        )

    def is_quoted_in(self, text: str) -> bool:
        """Whether a forgotten id or path stands in a text as whole words."""
        edges = [edge.start() for edge in WORD_EDGES.finditer(text[:LONGEST_QUOTE])] if self else []
        quotes = (text[start:end] for start, end in combinations(edges, 2))
        return any(
            self.has("patient", q) or self.has("named", q) or self.stops_path(q) for q in quotes
        )
