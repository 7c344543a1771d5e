"""Whose eye a photograph shows, and when, however people write that."""

import re
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

EYES = {
    **dict.fromkeys(("left", "l", "os", "le", "left eye", "o.s."), "left"),
    **dict.fromkeys(("right", "r", "od", "re", "right eye", "o.d."), "right"),
}
NO_ID = frozenset({"", "-", "?", "n/a", "#n/a", "#ref!", "#value!", "unknown"})
"""Taken for an id, one of these would make one patient of strangers."""
NOT_KNOWN = NO_ID | {"na", "nan", "null", "none"}
ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
YEAR_FIRST = r"((?:19|20)\d\d)(?:[-/._](\d\d?)[-/._](\d\d?)|(\d\d)(\d\d))"


class Identity(NamedTuple):
    """None is "not given", which erases nothing."""

    patient_id: str | None = None
    eye: str | None = None
    taken_on: date | None = None
    extra: tuple[tuple[str, str | None], ...] | None = None


def parse_patient(text: str) -> str | None:
    if ROUNDED_NUMBER.fullmatch(text):
        raise ValueError(
            f"the patient id {text!r} was saved as a number, and may have lost digits. "
            "Make that column text, and fill it in again."
        )
    return None if text.lower() in NO_ID else text


def parse_eye(text: str) -> str | None:
    word = text.lower()
    if word in NOT_KNOWN:
        return None
    if word not in EYES:
        raise ValueError(f"the eye {text!r} is not known. Write left or right (or L, R, OS, OD).")
    return EYES[word]


@lru_cache(maxsize=2**16)
def parse_day(text: str) -> date | None:
    """The day that a text names, if it names exactly one. Any time of day is dropped."""
    if text.lower() in NOT_KNOWN:
        return None
    readings = _readings(text)
    if len(readings) > 1:
        choices = " or ".join(sorted(map(str, readings))[:2])
        raise ValueError(f"the date {text!r} could be {choices}. Write it as YYYY-MM-DD.")
    if not readings:
        raise ValueError(f"{text!r} is not a whole date. Write it as YYYY-MM-DD.")
    return readings.pop()


def _readings(text: str) -> set[date]:
    try:
        if match := re.fullmatch(rf"{YEAR_FIRST}(?:[T ].*)?", text):
            return {date(*(int(number) for number in match.groups() if number))}
        # dateutil takes what is left out from a default, so two defaults expose a gap.
        defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
        if len({parser.parse(text, default=each, ignoretz=True) for each in defaults}) > 1:
            return set()
        return {
            parser.parse(text, dayfirst=day, yearfirst=year, ignoretz=True).date()
            for day, year in ((True, False), (False, False), (False, True))
        }
    except (ValueError, OverflowError):
        return set()
