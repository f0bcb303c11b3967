import re
import subprocess

import pytest

from tests.conftest import ROOT

RUN_PL = ROOT / "utils/run.pl"


@pytest.fixture
def run_pl(tmp_path):
    def run(*words):
        return subprocess.run([RUN_PL, *words], cwd=tmp_path, capture_output=True, text=True)

    return run


def test_jobs_are_numbered_and_bash_reads_pipes(run_pl, tmp_path):
    queue_options = ["--mem", "4G", "-pe", "smp", "2", "-V", "--gpu=0"]
    command = ["echo", "a  JOB", 'say "b"', "|", "tr", "a", "A", ">", "outJOB"]
    assert run_pl(*queue_options, "JOB=2:3", "my logs/x.JOB.log", *command).returncode == 0
    outputs = {path.name: path.read_text() for path in tmp_path.glob("out*")}
    assert outputs == {"out2": 'A  2 sAy "b"\n', "out3": 'A  3 sAy "b"\n'}


def test_the_log_has_kaldis_form(run_pl, tmp_path):
    run_pl("x.log", "echo", "out;", "echo", "err", ">&2")
    assert re.fullmatch(
        r"# echo out; echo err >&2\n# Started at .*\n#\nout\nerr\n"
        r"# Accounting: time=\d+ threads=1\n# Ended \(code 0\) at .*\n",
        (tmp_path / "x.log").read_text(),
    )


def test_every_job_runs_though_one_fails(run_pl, tmp_path):
    done = run_pl("N=1:3", "N.log", "test", "N", "!=", "2")
    assert done.returncode == 1 and "1 / 3 failed, log is in 2.log" in done.stderr
    assert "(code 0)" in (tmp_path / "3.log").read_text()


def test_max_jobs_run(run_pl):
    alone = ["mkdir", "busy", "&&", "sleep", "0.05", "&&", "rmdir", "busy"]
    assert run_pl("JOB=1:4", "--max-jobs-run", "1", "JOB.log", *alone).returncode == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["JOB=0:2", "JOB.log", "true"], "invalid job range"),
        (["JOB=3:2", "JOB.log", "true"], "invalid job range"),
        (["JOB=1:2", "one.log", "true"], "Put JOB in its name"),
        (["--max-jobs-run", "x", "a.log", "true"], "must be 1 or more"),
        (["JOB=1:2", "JOB.log"], "usage"),
    ],
)
def test_mistakes_are_named(run_pl, words, message):
    done = run_pl(*words)
    assert done.returncode == 1 and message in done.stderr


def test_a_job_has_time_to_save_when_the_runner_is_stopped(tmp_path):
    subprocess.run(["mkfifo", tmp_path / "pipe"], check=True)
    (tmp_path / "job").write_text("trap 'sleep 0.3; touch saved' TERM; sleep 600 >pipe & wait")
    runner = subprocess.Popen([RUN_PL, "x.log", "bash", "job"], cwd=tmp_path)
    with (tmp_path / "pipe").open():
        runner.terminate()
        assert runner.wait() == 143 and (tmp_path / "saved").exists()


def test_stopping_the_runner_stops_its_jobs(tmp_path):
    subprocess.run(["mkfifo", tmp_path / "pipe"], check=True)
    runner = subprocess.Popen([RUN_PL, "x.log", "sleep", "600", ">", "pipe"], cwd=tmp_path)
    with (tmp_path / "pipe").open() as pipe:
        runner.terminate()
        assert pipe.read() == ""  # which returns when the job has gone
    assert runner.wait() == 143


def test_jobs_that_ask_for_gpus_never_share_one(run_pl, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,6,7,9")
    own = "gpus.$CUDA_VISIBLE_DEVICES"
    job = ["mkdir", own, "&&", "sleep", "0.1", "&&", "mv", own, f"{own}.JOB"]
    assert run_pl("--gpu", "2", "JOB=1:5", "JOB.log", *job).returncode == 0
    assert {path.stem for path in tmp_path.glob("gpus.*")} == {"gpus.3,4", "gpus.6,7"}
