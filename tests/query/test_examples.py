"""Runs the examples of docs/queries.md."""

import pyarrow as pa
import pytest

from benchmarks.queries import examples, write_results
from screening import query_results
from screening.models.model import load_model
from tests.query.made_up import JUNE, MAY, image, store_run

SQL, PYTHON = examples()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    output = tmp_path_factory.mktemp("examples") / "results"
    first = [
        image("clear", "worse", "left", MAY),
        image("refer", "worse", "left", JUNE, path="/worse", referral_score=0.7),
        image("refer", "one eye", "left", MAY, grade=3, referral_score=0.1),
        image("clear", "one eye", "right", MAY),
        image("clear", "other model", "left", MAY),
        image("clear", "flips", "left", MAY, path="/flips"),
        image("clear", "stays", "left", MAY, path="/stays"),
        image("clear", "stays", "right", MAY),
        image("recapture", "stays", "right", MAY.replace(year=2020)),
        image("recapture", "comes back", "right", MAY),
    ]
    second = [
        image("refer", "other model", "left", JUNE, path="/other", grade=3, referral_score=0.8),
        image("refer", "flips", "left", MAY, path="/flips"),
        image("clear", "stays", "left", MAY, path="/stays"),
    ]
    store_run(output, first)
    model = load_model()
    cautious = model.replace(
        decision=model.settings.decision.model_copy(update={"threshold": 0.01})
    )
    both = [
        image("refer", "one eye", eye, JUNE, grade=3, referral_score=0.1)
        for eye in ("left", "right")
    ]
    store_run(output, both, night=2, model=cautious)
    return store_run(output, second, night=3, model=model.replace(name="newer", decision=None))


ANSWERS = {
    "Tonight's referrals": ["other model", "flips"],
    "Who has to come back": ["comes back"],
    "Who got worse since the last visit": ["one eye", "worse"],
    "Which decisions a new model flips": ["/flips"],
}


@pytest.mark.parametrize("question", ANSWERS)
def test_a_question_gets_its_answer(results, question):
    assert query_results(results, SQL[question])[0].to_pylist() == ANSWERS[question]


def test_lesions_are_counted_by_cohort(tmp_path):
    (question,) = set(SQL) - set(ANSWERS)
    write_results(tmp_path, images=200, nights=2)
    counts = query_results(tmp_path, SQL[question])
    assert sum(counts["lesions"].to_pylist()) == len(query_results(tmp_path, "FROM lesions")) > 0
    assert all(cohort.startswith("clinic-") for cohort in counts["cohort"].to_pylist())


@pytest.mark.parametrize("library", ["screening", "pandas", "polars", "pyarrow"])
def test_every_library_gives_the_same_rows(results, library, monkeypatch):
    monkeypatch.chdir(results.parent)
    names = {}
    exec(PYTHON[library], names)
    assert pa.table(names["referred"])["path"].to_pylist()[:3] == ["/flips", "/other", "/worse"]
