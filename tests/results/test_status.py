import json
from datetime import UTC, datetime, timedelta

import pytest

from screening.reasons import Reason
from screening.results.folder import ResultsFolder
from screening.results.status import Share, is_far, read_status
from tests.archives import new_writer, publish, screening


def night(writer, run_id, clear, blurred, **columns):
    publish(
        writer, [f"{run_id}/{n}" for n in range(clear)], run_id=run_id, action="clear", **columns
    )
    names = [f"{run_id}/b{n}" for n in range(blurred)]
    publish(writer, names, run_id=run_id, reason=Reason.BLURRED, **columns)


@pytest.mark.parametrize(
    ("tonight", "earlier", "far"),
    [
        ((40, 100), (100, 1000), True),
        ((0, 200), (200, 1000), True),
        ((2, 4), (100, 1000), False),
        ((11_000, 100_000), (100_000, 1_000_000), False),
        ((5, 10), (0, 0), False),
    ],
)
def test_a_share_must_be_both_far_off_and_beyond_chance(tonight, earlier, far):
    assert is_far(*(Share(count=count, of=of) for count, of in (tonight, earlier))) is far


def test_a_dirty_lens_fails_the_check_until_it_is_cleaned(tmp_path):
    writer = new_writer(tmp_path)
    night(writer, "monday", 190, 10)
    night(writer, "tuesday", 60, 40)
    publish(writer, ["lost"], run_id="wednesday", reason=Reason.MISSING)
    checked = screening("status", tmp_path, "--check")
    assert checked.returncode == 1
    assert "tuesday, 40% of 100 new images were ungradable, against 5%" in checked.stderr
    assert "Errors: 1 missing" in checked.stdout

    night(writer, "thursday", 90, 10)
    status = read_status(ResultsFolder.open(tmp_path))
    assert [drift.run_id for drift in status.drifts] == ["tuesday"]
    assert not status.drifting


def test_a_source_that_has_dried_up_fails_the_check_even_after_a_rescreen(tmp_path):
    writer = new_writer(tmp_path)
    publish(writer, ["a"], screened_at=datetime.now(UTC) - timedelta(days=5))
    publish(writer, ["a"], cause="rescreen")
    assert screening("status", tmp_path, "--check", "--stale-days", 3).returncode == 1
    fine = screening("status", tmp_path, "--check", "--stale-days", 7, "--json")
    assert (fine.returncode, json.loads(fine.stdout)["actions"]) == (0, {"refer": 1})
