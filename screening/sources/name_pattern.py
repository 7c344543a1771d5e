"""Takes the patient, eye and date from a file's name."""

import re

from screening.errors import UsageError
from screening.sources.identity import EYES, NO_ID, YEAR_FIRST, Identity, parse_day, parse_eye

FIELDS = {
    "patient_id": r"[^/]+?",
    "eye": "|".join(map(re.escape, sorted(EYES, key=len, reverse=True))),
    "taken_on": YEAR_FIRST,
}
EXTENSION = r"(?:\.[a-z][a-z0-9]{1,4})?"
COPY_MARKS = re.compile(
    r" \(\d{1,3}\)(?=[^/]*$)|(?<=/)copy (?:\(\d+\) )?of (?=[^/]*$)"
    rf"|(?: ?\(\d{{1,3}}\)|[ _-]+\(?copy\)?(?: \d+)?)+(?={EXTENSION}$)",
    re.IGNORECASE,
)
"""What file managers add to a name that is taken."""
SHORTEST_STRAY_ID = 3
WORD_ENDS = re.compile(r"(?<=[^\W_])(?![^\W_])|(?<=\d)(?=[^\W\d_])")


class NamePattern:
    """Such as `{patient_id}_{eye}` or `{patient_id}/{taken_on}_{eye}_*`, at the end of a path."""

    def __init__(self, pattern: str) -> None:
        fields = re.findall(r"\{(.*?)\}", pattern)
        if not fields or set(fields) - set(FIELDS) or len(set(fields)) < len(fields):
            raise UsageError(
                f"The name pattern {pattern!r} must use {{patient_id}}, {{eye}} or {{taken_on}}, "
                "each at most once, as in '{patient_id}_{eye}'."
            )
        self.fields = fields
        self._expression = _compile(pattern, EXTENSION)
        self._depth = pattern.count("/") + 1
        before, _, after = pattern.partition("{patient_id}")
        self._before_id = _compile(before.rpartition("/")[2])
        self._id_depth = after.count("/") + 1

    def identify(self, path: str) -> Identity | None:
        """None if the name does not fit."""
        steps = COPY_MARKS.sub("", path).split("/")
        match = self._expression.fullmatch("/".join(steps[-self._depth :]))
        if match is None:
            return None
        found = match.groupdict()
        try:
            day = parse_day(found.get("taken_on", ""))
        except ValueError:
            return None
        patient = found.get("patient_id", "").strip()
        eye = parse_eye(found.get("eye", ""))
        return Identity(None if patient.lower() in NO_ID else patient, eye, day)

    def possible_patients(self, path: str) -> list[str] | None:
        """For a name that does not fit: each id that may stand where the pattern has one."""
        if "patient_id" not in self.fields:
            return None
        steps = re.sub(f"{EXTENSION}$", "", COPY_MARKS.sub("", path), flags=re.I).split("/")
        # Where the id is a folder's name, the file may lie a step deeper or higher than it should.
        steps = steps[-self._id_depth - 1 : -1] if self._id_depth > 1 else steps[-1:]
        ids = []
        for step in steps:
            before = self._before_id.match(step)
            usual = before.end() if before else 0
            starts = {usual, *(word.start() for word in re.finditer(r"[^\W_]+|\d+", step))}
            ends = [end.start() for end in WORD_ENDS.finditer(step)]
            # Elsewhere in a name, a short number is more likely a count than an id.
            ids += [
                step[start:end]
                for start in sorted(starts)
                for end in ends
                if end - start >= (1 if start == usual else SHORTEST_STRAY_ID)
            ]
        return list(dict.fromkeys(ids)) or None


def _compile(pattern: str, ending: str = "") -> re.Pattern[str]:
    pieces = "".join(map(_translate, re.split(r"(\{.*?\}|\*)", pattern)))
    return re.compile(pieces + ending, re.IGNORECASE)


def _translate(piece: str) -> str:
    if piece == "*":
        return "[^/]*?"
    if piece.startswith("{") and (field := piece[1:-1]) in FIELDS:
        # Without the guard, `{eye}*` would take "retake" for a right eye.
        guard = "(?![a-z])" if field == "eye" else ""
        return f"(?P<{field}>{FIELDS[field]}){guard}"
    return re.escape(piece)
