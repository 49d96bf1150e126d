import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lensfinder.errors import LensfinderError
from lensfinder.io.files import Folder
from lensfinder.searching.driver import open_search
from lensfinder.searching.settings import SearchSettings
from lensfinder.storage import lock
from lensfinder.storage.remembered import RankSettings
from tests import disturbances
from tests.services import PATIENCE_S, started, wait_until

HOLD = """
import sys, time
from lensfinder.io.files import Folder
from lensfinder.storage.lock import locked
with locked(Folder(sys.argv[1])):
    print("holding", flush=True)
    time.sleep(3600)
"""


def test_a_second_driver_is_refused_until_the_first_is_dead(tmp_path, tmp_path_factory):
    survey = disturbances.shared_survey(tmp_path_factory)
    run, log = tmp_path / "run", tmp_path / "log"
    with started("-c", HOLD, run, log=log) as first:
        wait_until(lambda: "holding" in log.read_text(), "the first driver")
        with pytest.raises(LensfinderError, match=f"in use by process {first.pid} "):
            survey.search(run)
        assert [path.name for path in run.iterdir()] == ["locks"]
    with lock.locked(Folder(run)):
        assert len(list(run.glob("locks/*.json"))) == 1


def test_of_drivers_that_ask_at_once_exactly_one_gets_the_run(tmp_path):
    ready, answered = threading.Barrier(4), threading.Barrier(4)

    def ask(_):
        ready.wait(PATIENCE_S)
        try:
            with lock.locked(Folder(tmp_path)):
                answered.wait(PATIENCE_S)
        except LensfinderError:
            answered.wait(PATIENCE_S)
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert [sum(pool.map(ask, range(4))) for _ in range(10)] == [1] * 10


def test_a_driver_on_another_machine_is_judged_by_its_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_S", 0.03)
    with lock.locked(Folder(tmp_path)):
        (claim,) = tmp_path.glob("locks/*.json")
        last_beat = claim.read_text()
        monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
        with pytest.raises(LensfinderError, match=f"on {json.loads(last_beat)['host']}"):
            lock.locked(Folder(tmp_path)).__enter__()
    claim.write_text(last_beat)
    monkeypatch.setattr(lock, "LEASE_S", 0.1)
    with lock.locked(Folder(tmp_path)):
        assert not claim.exists()


def test_a_garbled_claim_blocks_nothing_and_other_files_are_left(tmp_path):
    folder = Folder(tmp_path)
    folder.write(f"locks/{'0' * 32}.json", b"\0\0\0")
    folder.write("locks/mine.json", "{}")
    with lock.locked(folder):
        pass
    assert (folder / "locks").names() == ["mine.json"]


def test_a_driver_that_was_taken_for_dead_stops(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_S", 0.03)
    survey = disturbances.shared_survey(tmp_path_factory)
    settings = SearchSettings(inputs=survey.tiles, out=tmp_path, model=survey.model)
    with open_search(settings, RankSettings()) as search:

        def withdrawn():
            (tmp_path / "locks" / search.lease.name).unlink(missing_ok=True)
            return search.lease._lost

        wait_until(withdrawn, "the heartbeat to notice")
        with pytest.raises(LensfinderError, match="Another driver took"):
            search.score()
