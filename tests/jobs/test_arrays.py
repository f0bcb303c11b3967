import random
import shlex
import time
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from asrtrain import UserError
from asrtrain.jobs.arrays import cancellable, run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from tests.conftest import ROOT
from tests.jobs import workers

RUN_PL = JobOptions(cmd=shlex.join([str(ROOT / "utils/run.pl"), "--mem", "2G"]))
both_ways = pytest.mark.parametrize("options", [JobOptions(), RUN_PL], ids=["threads", "run.pl"])


@pytest.fixture(autouse=True)
def importable_workers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_splits_keep_order_and_are_never_empty():
    rng = random.Random(0)
    for _ in range(300):
        items, n = list(range(rng.randint(0, 20))), rng.randint(1, 25)
        parts = split_evenly(items, n, [rng.choice([0, 1, 5, 1000]) for _ in items])
        assert [item for part in parts for item in part] == items
        assert len(parts) == min(n, len(items)) and all(parts)


def test_splits_balance_weight():
    assert split_evenly("abcde", 2, [4, 1, 1, 1, 1]) == [["a"], list("bcde")]
    assert sorted(map(len, split_evenly(range(10), 4))) == [2, 2, 3, 3]


def test_there_are_no_more_jobs_than_items():
    assert [JobOptions(nj=4).count(items) for items in (0, 3, 9)] == [1, 3, 4]


@both_ways
def test_results_come_in_order_and_as_json(options, tmp_path):
    jobs = [{"text": Path(f"é {n}"), "numbers": (n, n)} for n in range(3)]
    assert run_jobs(workers.describe, jobs, options, tmp_path, "sum") == [
        {"text": f"é {n}", "sum": 2 * n, "pair": [1, 2]} for n in range(3)
    ]


@both_ways
def test_a_user_error_reaches_the_caller(options, tmp_path):
    with pytest.raises(UserError, match=r"^item 2 is bad$"):
        run_jobs(workers.refuse, [{"number": n} for n in (1, 2)], options, tmp_path, "check")


def test_a_failure_ends_the_other_threads_early_and_is_the_error_shown(tmp_path, monkeypatch):
    monkeypatch.setattr("asrtrain.jobs.arrays.usable_cores", lambda: 2)
    finished = []

    def worker(fails):
        if fails:
            raise UserError("the real fault")
        for _ in cancellable(range(3000)):
            time.sleep(0.01)
        finished.append(True)

    with pytest.raises(UserError, match="the real fault"):
        run_jobs(worker, [{"fails": False}, {"fails": True}], JobOptions(), tmp_path, "work")
    assert not finished


@both_ways
def test_a_warning_reaches_the_caller(options, tmp_path, caplog):
    run_jobs(workers.warn, [{}], options, tmp_path, "warn")
    assert caplog.messages == ["mind this"]


@both_ways
def test_blas_has_one_thread(options, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with threadpool_limits(2, "blas"):
        if not (outside := workers.blas_threads()):
            pytest.skip("threadpoolctl does not know this BLAS")
        assert set(outside) == {2}
        assert set(run_jobs(workers.blas_threads, [{}], options, tmp_path, "blas")[0]) == {1}


@pytest.mark.parametrize("name", ["it's(é);$HOME&JOB", "a b $HOME `x` \\", 'say "it\'s" $HOME'])
def test_a_path_stays_a_path_through_the_runner(name, tmp_path):
    job = {"text": "x", "numbers": [1]}
    assert run_jobs(workers.describe, [job], RUN_PL, tmp_path / name, "sum")[0]["sum"] == 1
    assert [path.name for path in tmp_path.rglob("*")] == [name, "sum.1.log"]


@pytest.mark.parametrize("folder", ["my utils", "zoe's"])
def test_a_runners_path_needs_quotes_only_before_options(folder, tmp_path):
    (tmp_path / folder).symlink_to(ROOT / "utils")
    path = str(tmp_path / folder / "run.pl")

    def total(cmd):
        job = {"text": "x", "numbers": [1, 2]}
        return run_jobs(workers.describe, [job], JobOptions(cmd=cmd), tmp_path, "sum")[0]["sum"]

    assert total(path) == total(f"{shlex.quote(path)} --mem 1G") == 3
    with pytest.raises(UserError, match="quote the path"):
        total(f"{path} --mem 1G")


def test_a_crash_shows_its_log(tmp_path):
    with pytest.raises(UserError, match=r"(?s)crash\.1\.log.*last words.*code 7"):
        run_jobs(workers.crash, [{}], RUN_PL, tmp_path, "crash")


@pytest.mark.parametrize(("cmd", "message"), [("./absent.pl", "Cannot start"), ("true", "waits")])
def test_a_runner_that_runs_nothing_is_an_error(cmd, message, tmp_path):
    with pytest.raises(UserError, match=message):
        run_jobs(workers.warn, [{}], JobOptions(cmd=cmd), tmp_path, "warn")


@pytest.mark.parametrize(
    ("count", "flags", "contended"), [(1, "", False), (2, " --gpu 0", True), (2, " --gpu 1", False)]
)
def test_many_jobs_leave_the_gpu_alone_unless_each_has_one(count, flags, contended, tmp_path):
    options = JobOptions(cmd=RUN_PL.cmd + flags)
    found = run_jobs(workers.gpu_is_contended, [{}] * count, options, tmp_path, "gpu")
    assert found == [contended] * count
