"""Finds a manifest's columns under the names that clinics give them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from screening.errors import UsageError
from screening.sheets import plain
from screening.sources.identity import EYES, FIELD_NAMES, NOT_KNOWN, days_named, parse_field

USUAL_NAMES = {
    "path": ("file", "file name", "file path", "image", "image path", "image file"),
    "patient_id": (
        *("patient", "patient number", "patient no", "pat id", "pid", "subject", "subject id"),
        *("participant", "participant id", "nhs number", "nhs no", "chi", "chi number", "mrn"),
        *("medical record number", "hospital number"),
    ),
    "eye": ("laterality", "image laterality", "side", "eye side", "left right"),
    "taken_on": (
        *("date", "capture date", "captured", "captured on", "captured at", "date taken", "taken"),
        *("taken at", "acquisition date", "image date", "photo date", "study date", "exam date"),
        *("examination date", "visit date", "screening date"),
    ),
    "field": ("fixation", "image field"),
}
"""In the order of a row's cells."""
LIKE_AN_ID = r"patient|subject|participant|person|(?<![a-z])(id|no|nr|ref|number)(?![a-z])"
LIKE_A_DATE = r"(?<![a-z])(date|datetime|day|timestamp)(?![a-z])"
NO_IDENTITY = (
    r"birth|dob|born|(?<![a-z])age|name|sex|gender|year|grade|level|score|size|site|camera"
)
"""Headers whose values may look like an id or a date."""


@dataclass(frozen=True)
class Reading:
    """How to read a manifest."""

    keep: Sequence[str] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    """By column, the header that the user gave for it. An empty one says that there is none."""
    date_order: str | None = None
    from_names: Collection[str] = ()
    """The columns that a name pattern fills."""

    def names_of(self, column: str) -> tuple[str, ...]:
        given = self.headers.get(column)
        return (column, *USUAL_NAMES[column]) if given is None else (given,) * bool(given)


def parse_headers(options: Iterable[str]) -> dict[str, str]:
    """From the values of `--column`, with the two sides either way round."""
    known, headers = {plain(name): name for name in USUAL_NAMES}, {}
    for option in options:
        left, equals, right = (part.strip() for part in option.partition("="))
        column, header = (left, right) if plain(left) in known else (right, left)
        if not equals or plain(column) not in known or (plain(column) == "path" and not header):
            raise UsageError(
                f"--column {option} names none of {', '.join(USUAL_NAMES)}. "
                "Write it as in --column 'patient_id=Clinic Ref'."
            )
        headers[known[plain(column)]] = header
    return headers


def find_columns(
    location: str, header: Sequence[str], sample: Sequence[Sequence[str]], reading: Reading
) -> list[int | None]:
    """The places of the known columns, then of the kept ones. `sample` is the first rows."""
    claimed = {plain(name) for name in reading.headers.values()}

    def place(column: str, names: Sequence[str], required: bool) -> int | None:
        wanted = set(map(plain, names)) - (set() if required else claimed)
        found = [at for at, name in enumerate(header) if plain(name) in wanted]
        found = [at for at in found if plain(header[at]) == plain(names[0])] or found
        if len(found) > 1:
            one, other = (header[at] for at in found[:2])
            if plain(one) == plain(other):
                raise UsageError(f"{location} has two columns {one!r}. Rename one.")
            raise UsageError(
                f"{location} has both {one!r} and {other!r}. "
                f"Choose, as in --column '{column}={one}'."
            )
        if required and not found:
            raise UsageError(f"{location} has no column {names[0]!r}. It has: {', '.join(header)}.")
        return found[0] if found else None

    known = {
        column: place(
            column, reading.names_of(column), column == "path" or bool(reading.headers.get(column))
        )
        for column in USUAL_NAMES
    }
    places = [*known.values(), *(place(name, [name], True) for name in reading.keep)]
    absent = {column for column, at in known.items() if at is None}
    of_visits = not {"eye", "taken_on"} <= absent
    for at, name in enumerate(header):
        values = {row[at].lower() for row in sample} - NOT_KNOWN
        column = None if at in places else _looks_like(name, values, of_visits)
        if column in absent - {*reading.headers, *reading.from_names}:
            raise UsageError(
                f"{location} has no column {column!r}, but {name!r} looks like one. Pass "
                f"--column '{column}={name}' to use it, or --column {column}= to do without."
            )
    return places


def _looks_like(header: str, values: Collection[str], of_visits: bool) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()
    if values and re.search(LIKE_A_DATE, words) and not re.search(r"birth|dob|born", words):
        return "taken_on"
    if (
        values
        and {parse_field(value) for value in values} <= FIELD_NAMES.keys()
        and max(map(len, values)) > 1
    ):
        return "field"
    if not values or re.search(NO_IDENTITY, words):
        return None
    if all(value in EYES for value in values) or re.search(r"\beye|lateral", words):
        return "eye"
    dated = r"\d[-/. ]\w+[-/., ]+\d|[a-z]{3} \d+,|^(19|20)\d{6}$"
    if all(re.search(dated, value) and days_named(value) for value in values):
        return "taken_on"
    numbered = of_visits and all(re.search(r"\d", value) for value in values)
    return "patient_id" if numbered or re.search(LIKE_AN_ID, words) else None
