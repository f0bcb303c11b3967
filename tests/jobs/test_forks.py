import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from asrtrain import UserError
from asrtrain.jobs.arrays import jobs_as_processes, run_jobs
from asrtrain.jobs.forks import Forks
from asrtrain.jobs.options import JobOptions
from tests.conftest import ROOT
from tests.jobs import workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs are forked on Linux alone")


@pytest.fixture
def forks():
    with closing(Forks()) as forks:
        yield forks


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_results_come_in_order_from_fewer_processes(forks):
    jobs = [{"number": number} for number in (1, 2, 4, 5, 10)]
    assert forks.run(workers.divide, jobs, 2) == [1, 0.5, 0.25, 0.2, 0.1]


def test_the_same_processes_serve_every_array_until_they_are_closed(forks):
    pids = forks.run(workers.own_id, [{}, {}], 2)
    assert len({os.getpid(), *pids}) == 3
    assert forks.run(workers.own_id, [{}, {}, {}], 2) == [*pids, pids[0]]
    forks.close()
    assert not any(map(is_running, pids))


def test_a_warning_reaches_the_caller_once(forks, caplog):
    forks.run(workers.warn, [{}], 1)
    assert caplog.messages == ["mind this"]


def test_a_fault_keeps_its_traceback(forks):
    with pytest.raises(ZeroDivisionError) as caught:
        forks.run(workers.divide, [{"number": 0}], 1)
    assert "in divide" in caught.value.__notes__[0]


def test_a_dead_process_is_an_error(forks):
    with pytest.raises(UserError, match="killed"):
        forks.run(workers.crash, [{}], 1)


def test_a_failure_ends_the_other_jobs_and_leaves_no_partial_file(forks, tmp_path):
    jobs = [{"path": tmp_path / "slow", "fails": fails} for fails in (False, True)]
    with pytest.raises(UserError, match="the real fault"):
        forks.run(workers.write_for_ever, jobs, 2)
    forks.close()
    assert not list(tmp_path.iterdir())


def test_a_job_dies_with_its_caller(tmp_path):
    program = (
        "import sys; from asrtrain.jobs.forks import Forks; from tests.jobs import workers;"
        "Forks().run(workers.write_for_ever, [{'path': sys.argv[1], 'fails': False}], 1)"
    )
    partial = tmp_path / ".slow.partial"
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "slow"], cwd=ROOT) as caller:
        try:
            wait_until(lambda: partial.exists() and partial.read_text())
        finally:
            caller.kill()
    wait_until(lambda: not is_running(partial.read_text()))


def test_jobs_are_threads_while_the_caller_has_another_thread(tmp_path, monkeypatch):
    monkeypatch.setattr("asrtrain.jobs.arrays.usable_cores", lambda: 2)

    def pids():
        with jobs_as_processes():
            return run_jobs(workers.own_id, [{}, {}], JobOptions(), tmp_path, "ids")

    with monkeypatch.context() as alone:  # earlier tests may have left threads
        alone.setattr(threading, "active_count", lambda: 1)
        assert os.getpid() not in pids()
    other = threading.Timer(600, print)
    other.start()
    try:
        assert pids() == [os.getpid()] * 2
    finally:
        other.cancel()
