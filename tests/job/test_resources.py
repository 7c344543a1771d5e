import pytest

from screening.errors import UsageError
from screening.job.resources import Pool, Resources, choose_resources, plan_pool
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


@pytest.mark.parametrize(
    ("resources", "cores_by_gpu", "pool"),
    [
        (Resources(6, 0), 16, Pool(6, 1, 0)),
        (Resources(16, 1), 16, Pool(8, 2, 0.125)),
        (Resources(128, 2), 64, Pool(16, 8, 0.125)),
        (Resources(40, 1), 12, Pool(6, 2, 0.1666)),
        (Resources(2, 4), 16, Pool(4, 1, 1)),
        (Resources(28, 1), None, Pool(1, 1, 1)),
    ],
)
def test_a_gpu_gets_as_many_actors_as_its_own_node_can_feed(resources, cores_by_gpu, pool):
    assert plan_pool(resources, cores_by_gpu) == pool
