"""Takes the patient, eye and date from a file's name."""

import re

from screening.errors import UsageError
from screening.sources.identity import EYES, YEAR_FIRST, Identity, parse_day, parse_eye

FIELDS = {
    "patient_id": r"[^/]+?",
    "eye": "|".join(map(re.escape, sorted(EYES, key=len, reverse=True))),
    "taken_on": YEAR_FIRST,
}
EXTENSION = r"(?:\.[a-z][a-z0-9]{1,4})?"


class NamePattern:
    """Such as `{patient_id}_{eye}` or `{patient_id}/{taken_on}_{eye}_*`, at the end of a path."""

    def __init__(self, pattern: str) -> None:
        fields = re.findall(r"\{(.*?)\}", pattern)
        if not fields or set(fields) - set(FIELDS) or len(set(fields)) < len(fields):
            raise UsageError(
                f"The name pattern {pattern!r} must use {{patient_id}}, {{eye}} or {{taken_on}}, "
                "each at most once, as in '{patient_id}_{eye}'."
            )
        pieces = "".join(map(_translate, re.split(r"(\{.*?\}|\*)", pattern)))
        self._expression = re.compile(pieces + EXTENSION, re.IGNORECASE)
        self._depth = pattern.count("/") + 1

    def identify(self, path: str) -> Identity | None:
        """None if the name does not fit."""
        match = self._expression.fullmatch("/".join(path.split("/")[-self._depth :]))
        if match is None:
            return None
        found = match.groupdict()
        try:
            day = parse_day(found.get("taken_on", ""))
        except ValueError:
            return None
        return Identity(found.get("patient_id"), parse_eye(found.get("eye", "")), day)


def _translate(piece: str) -> str:
    if piece == "*":
        return "[^/]*?"
    if piece.startswith("{") and (field := piece[1:-1]) in FIELDS:
        # Without the guard, `{eye}*` would take "retake" for a right eye.
        guard = "(?![a-z])" if field == "eye" else ""
        return f"(?P<{field}>{FIELDS[field]}){guard}"
    return re.escape(piece)
