"""The short form of `python -m benchmarks.failures`."""

import pytest

from tests import disturbances

# The search writes about 360 files, and the receipts of its first task by this one.
MIDWAY = 250


@pytest.fixture
def survey(tmp_path_factory):
    return disturbances.shared_survey(tmp_path_factory, disturbances.SMALL_BLOCK_PX)


def test_a_search_outlives_a_killed_worker(survey, tmp_path):
    disturbances.killed_worker(survey, tmp_path / "run", at=MIDWAY)


def test_a_killed_driver_takes_its_workers_along_and_blocks_no_resume(survey, tmp_path):
    assert disturbances.killed_driver(survey, tmp_path / "run", at=MIDWAY, workers=1) > 0


def test_ctrl_c_stops_cleanly_and_keeps_finished_work(survey, tmp_path):
    assert disturbances.interrupted(survey, tmp_path / "run", at=MIDWAY, workers=1) > 0


def test_a_full_disk_is_named_and_keeps_finished_work(survey, tmp_path):
    assert disturbances.full_disk(survey, tmp_path / "run", at=MIDWAY, workers=1) > 0


def test_a_tile_that_crashes_its_worker_fails_alone(survey, tmp_path):
    disturbances.crashing_tile(survey, tmp_path / "run", poison="tile2_r.fits", workers=1)


@pytest.mark.parametrize(
    ("name", "damage"),
    [(disturbances.STAMP_CHUNK, "bit-flipped"), (disturbances.SCORE_FILE, "truncated")],
)
def test_verify_finds_damage_and_a_resume_redoes_that_unit_alone(survey, tmp_path, name, damage):
    disturbances.damaged_file(survey, tmp_path / "run", name=name, damage=damage)


def test_a_lost_chunk_is_not_scored_as_blank_sky(survey, tmp_path):
    disturbances.damaged_before_scoring(survey, tmp_path / "run", damage="deleted")
