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
NO_ID = frozenset({
    "", "-", "--", "?", "n/a", "#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#null!", "#num!",
    "unknown", "not known", "null", "none", "nan", "anon", "anonymous", "tbc", "tbd",
})  # fmt: skip
"""Taken for an id, one of these would make one patient of strangers."""
NOT_KNOWN = NO_ID | {"na"}
PLACEHOLDER_ID = r"unknown|unk|anon|anonymous|anonymi[sz]ed|no.?id|not.?(known|set|available)|n.?a|none|null|0+|[-?*_. ]+"  # noqa: E501
"""What cameras and anonymizers write into a header when they know no patient."""
FIELD_NAMES = {
    "macula": r"m|mac|(macula|macular|fovea|foveal)(.?cent(e?re?d|er|re))?",
    "disc": r"d|onh|nasal|(optic.?)?(disc|disk|nerve)(.?cent(e?re?d|er|re))?",
}
DATE_ORDERS = {"dmy": (True, False), "mdy": (False, False), "ymd": (False, True)}
"""dateutil's `dayfirst` and `yearfirst` for each."""
ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
YEAR_FIRST = r"((?:19|20)\d\d)(?:[-/._](\d\d?)[-/._](\d\d?)|(\d\d)(\d\d))"


class Identity(NamedTuple):
    """None is "not given", which erases nothing."""

    patient_id: str | None = None
    eye: str | None = None
    taken_on: date | None = None
    field: str | None = None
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


@lru_cache(maxsize=2**10)
def parse_field(text: str) -> str | None:
    """A programme's own name for a field, such as a number, stays as it is."""
    word = text.lower()
    known = (name for name, words in FIELD_NAMES.items() if re.fullmatch(words, word))
    return None if word in NOT_KNOWN else next(known, word)


@lru_cache(maxsize=2**16)
def parse_day(text: str, order: str | None = None) -> date | None:
    """The day that a text names, if it names exactly one. Any time of day is dropped."""
    if text.lower() in NOT_KNOWN:
        return None
    readings = days_named(text, order)
    if len(readings) > 1:
        choices = " or ".join(sorted(map(str, readings))[:2])
        raise ValueError(
            f"the date {text!r} could be {choices}. "
            "Pass --date-order dmy or mdy, or write it as YYYY-MM-DD."
        )
    if not readings:
        how = f" in the order {order}" if order else ""
        raise ValueError(f"{text!r} is not a whole date{how}. Write it as YYYY-MM-DD.")
    return readings.pop()


def days_named(text: str, order: str | None = None) -> set[date]:
    try:
        if match := re.fullmatch(rf"{YEAR_FIRST}(?:[T ].*)?", text):
            return {date(*(int(number) for number in match.groups() if number))}
        # dateutil takes what is left out from a default, so two defaults expose a gap.
        defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
        if len({parser.parse(text, default=each, ignoretz=True) for each in defaults}) > 1:
            return set()
        days = {
            parser.parse(text, dayfirst=day, yearfirst=year, ignoretz=True).date()
            for day, year in ([DATE_ORDERS[order]] if order else DATE_ORDERS.values())
        }
    except (ValueError, OverflowError):
        return set()
    # To dateutil the order is only a hint.
    numbers = re.match(r"(\d+)[-/. ](\d+)[-/. ](\d+)", text)
    return {
        d for d in days if not (order and numbers) or d.month == int(numbers[order.index("m") + 1])
    }
