"""Random nights at a careless clinic, against a simple model of the truth."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from screening import UsageError, forget, move_archive, verify_results
from screening.results.journal import Journal
from screening.storage.disk import Disk
from screening.storage.stores import content_hash
from tests.archives import Killed, everything_in, rows_of, tiny_model
from tests.clinic import DAY, LATER, Clinic, picture

PATIENTS = st.sampled_from(["Ann", "Bob", "Cyd"])
EYES, DAYS = st.sampled_from(["left", "right"]), st.sampled_from([DAY, DAY, LATER])
ACTIONS = st.sampled_from(["clear", "clear", "refer", "recapture", "unjudged"])
PICKS = st.integers(0, 50)


@dataclass(frozen=True)
class Photograph:
    data: bytes
    action: str
    patient: str
    eye: str
    day: str


class Nights(RuleBasedStateMachine):
    """Every change to the archive is followed by a run, which may be limited or killed."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.clinic, self.numbers = Clinic(self.folder), count()
        self.files: dict[str, Photograph] = {}
        self.known: dict[str, Photograph] = {}
        """`files` as the last run that got as far as its plan saw them."""
        self.forgotten: set[str] = set()
        self.erased: set[str] = set()
        self.model, self.untidy = tiny_model(), set()

    def teardown(self):
        shutil.rmtree(self.folder)

    def write(self, name, photograph):
        self.clinic.put(name, photograph.data)
        self.files[name] = photograph

    def fresh(self, action, *whose):
        return Photograph(picture(action, next(self.numbers)), action, *whose)

    def pick(self, number):
        return sorted(self.files)[number % len(self.files)]

    def new_name(self):
        return f"{next(self.numbers)}.jpg"

    def rows(self):
        return [[name, p.patient, p.eye, p.day] for name, p in self.files.items()]

    @initialize()
    def begin(self):
        for patient in ("Ann", "Bob"):
            for eye in ("left", "right"):
                self.write(self.new_name(), self.fresh("clear", patient, eye, DAY))
        self.run(None, None)

    nights = {"limit": st.none() | st.integers(0, 1), "kill": st.none() | st.integers(0, 30)}  # noqa: RUF012

    @rule(**nights)
    def run(self, limit, kill, rescreen=False):
        steps, planned = count(), []
        commit, move = Journal.commit, Disk.move_once

        def watched(journal, prepare):
            result = commit(journal, prepare)
            if "set_waiting" in prepare.__qualname__:
                planned.append(True)
            return result

        def mortal(*arguments):
            # After the kill nothing more is written, not even by the handlers.
            if kill is not None and planned and next(steps) >= kill // 3:
                raise Killed
            move(*arguments)

        with (
            mock.patch.object(Journal, "commit", watched),
            mock.patch.object(Disk, "move_once", mortal),
            suppress(Killed),
        ):
            self.clinic.run(self.rows(), model=self.model, limit=limit, rescreen=rescreen)
        self.known, self.complete = dict(self.files), limit is None and kill is None

    @rule(action=ACTIONS, patient=PATIENTS, eye=EYES, day=DAYS, **nights)
    def add(self, action, patient, eye, day, limit, kill):
        self.write(self.new_name(), self.fresh(action, patient, eye, day))
        self.run(limit, kill)

    @rule(action=st.sampled_from(["refer", "unjudged"]), kill=st.none() | st.integers(0, 5))
    def leave_one_of_a_new_visit_out(self, action, kill):
        """The oldest file is the last to be screened."""
        patient = f"New {next(self.numbers)}"
        for each, eye in ((action, "left"), ("clear", "left"), ("clear", "right")):
            self.write(self.new_name(), self.fresh(each, patient, eye, DAY))
        self.run(2, kill)

    @rule(number=PICKS, action=ACTIONS, patient=st.none() | PATIENTS, **nights)
    def overwrite(self, number, action, patient, limit, kill):
        old = self.files[name := self.pick(number)]
        self.untidy |= {old.patient}
        self.write(name, self.fresh(action, patient or old.patient, old.eye, old.day))
        self.run(limit, kill)

    @rule(number=PICKS, **nights)
    def touch(self, number, limit, kill):
        self.write(name := self.pick(number), self.files[name])
        self.run(limit, kill)

    @rule(number=PICKS, patient=st.none() | PATIENTS, eye=st.none() | EYES, **nights)
    def copy(self, number, patient, eye, limit, kill):
        old = self.files[self.pick(number)]
        self.write(
            self.new_name(), replace(old, patient=patient or old.patient, eye=eye or old.eye)
        )
        self.untidy |= {old.patient, patient}
        self.run(limit, kill)

    @rule(number=PICKS, **nights)
    def rename(self, number, limit, kill):
        old, new = self.pick(number), self.new_name()
        (self.clinic.archive / old).rename(self.clinic.archive / new)
        self.files[new] = self.files.pop(old)
        self.run(limit, kill)

    @rule(told=st.booleans(), **nights)
    def move_the_archive(self, told, limit, kill):
        old = self.clinic.archive
        self.clinic.archive = old.rename(self.folder / f"archive-{next(self.numbers)}")
        if told:
            with suppress(UsageError):  # No row lies there yet.
                move_archive(self.clinic.output, old, self.clinic.archive)
        self.run(limit, kill)

    @rule(number=PICKS, patient=PATIENTS, eye=EYES, **nights)
    def correct(self, number, patient, eye, limit, kill):
        old = self.files[name := self.pick(number)]
        self.untidy |= {old.patient, patient}
        self.files[name] = replace(old, patient=patient, eye=eye)
        self.run(limit, kill)

    @rule(rescreen=st.booleans(), **nights)
    def change_the_model(self, rescreen, limit, kill):
        self.model = tiny_model("other") if self.model == tiny_model() else tiny_model()
        self.run(limit, kill, rescreen)

    @precondition(lambda self: not self.forgotten)
    @rule(patient=PATIENTS)
    def forget(self, patient):
        with suppress(UsageError):
            forget(self.clinic.output, patient=patient)
            self.forgotten.add(patient)
            theirs = {p.data for p in self.files.values() if p.patient == patient}
            if patient not in self.untidy:
                self.erased |= set(map(content_hash, theirs))

    @invariant()
    def only_its_own_photographs_clear_a_visit(self):
        found = self.clinic.ask("SELECT patient_id, taken_on::VARCHAR, action FROM patients")
        actions = {(patient, day): action for patient, day, action in found}
        assert len(actions) == len(found)
        for visit in {*actions, *((p.patient, p.day) for p in self.known.values())}:
            own = [p for p in self.known.values() if (p.patient, p.day) == visit]
            cleared = self.clears(own)
            assert cleared or actions.get(visit) != "clear", visit
            if self.complete and visit[0] not in self.forgotten | self.untidy:
                referred = any(p.action == "refer" for p in own)
                assert actions[visit] == (
                    "refer" if referred else "clear" if cleared else "incomplete"
                )

    def clears(self, own):
        others = [p for p in self.known.values() if p.patient not in self.forgotten]
        return (
            {p.eye for p in own if p.action == "clear"} == {"left", "right"}
            and not any(p.action in ("refer", "unjudged") for p in own)
            and not any(p.data == q.data and p != q for p in own for q in others)
        )

    @invariant()
    def nothing_of_the_forgotten_remains(self):
        words = self.forgotten | self.erased
        for text in everything_in(self.clinic.output) if words else ():
            assert not [word for word in words if f"'{word}'" in text or f'"{word}"' in text]

    @invariant()
    def the_folder_is_sound(self):
        rows_of(self.clinic.output, settled=self.complete)
        assert verify_results(self.clinic.output).problems == {}


TestNights = Nights.TestCase
TestNights.settings = settings(
    max_examples=8,
    stateful_step_count=10,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
