import pytest

from screening.errors import UsageError
from screening.job.resources import Resources, choose_resources
from screening.results.runs import Settings

NONE, SOME, MANY = Resources(0, 0), Resources(8, 1), Resources(64, 4)


@pytest.mark.parametrize(
    ("asked", "now", "most", "chosen"),
    [
        ({}, SOME, MANY, SOME),
        ({"gpus": 0, "cpus": 2}, SOME, SOME, Resources(2, 0)),
        ({"gpus": 4, "cpus": 64}, NONE, MANY, MANY),
        ({}, NONE, MANY, Resources(1, 0)),
    ],
)
def test_a_run_takes_what_is_there_or_what_can_come(asked, now, most, chosen):
    assert choose_resources(Settings(**asked), now, most) == chosen


@pytest.mark.parametrize(("asked", "most"), [({"gpus": 2}, SOME), ({"cpus": 9}, SOME), ({}, NONE)])
def test_what_cannot_come_is_refused(asked, most):
    with pytest.raises(UsageError):
        choose_resources(Settings(**asked), most, most)
