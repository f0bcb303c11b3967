"""utils/slurm.pl on a real Slurm."""

import os
import signal
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.jobs.slurm_cluster import DAEMONS, ask, running_slurm, wait_until
from tests.recipes.shell import run_recipe

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(None in DAEMONS.values(), reason="needs slurmctld, slurmd and munge"),
]

SLURM_PL = ROOT / "utils/slurm.pl"


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch, running_slurm(patch):
        yield


def slurm_pl(folder, *words):
    return subprocess.Popen([SLURM_PL, *words], cwd=folder, stderr=subprocess.PIPE, text=True)


def running():
    return ask("squeue", "-h", "-t", "running", "-o", "%i")


def test_jobs_are_one_array_with_a_log_each(tmp_path):
    words = "JOB is $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT in $SLURM_MEM_PER_NODE"
    job = ["echo", words, ";", "test", "JOB", "!=", "3"]
    runner = slurm_pl(tmp_path, "--mem", "1G", "JOB=2:4", "my 100% logs/x.JOB.log", *job)
    assert "1 / 3 failed, log is in my 100% logs/x.3.log" in runner.communicate()[1]
    assert runner.returncode == 1
    logs = {path.name: path.read_text() for path in (tmp_path / "my 100% logs").iterdir()}
    assert sorted(logs) == ["x.2.log", "x.3.log", "x.4.log"]
    assert "\n4 is 4 of 3 in 1024\n" in logs["x.4.log"]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--colour", "red"], "no line for --colour red"), (["--mem", "9T"], "sbatch refused")],
)
def test_mistakes_are_named(tmp_path, words, message):
    runner = slurm_pl(tmp_path, *words, "x.log", "true")
    assert message in runner.communicate()[1] and runner.returncode == 1


def test_a_cancelled_job_fails_the_array(tmp_path):
    runner = slurm_pl(
        tmp_path, "JOB=1:2", "x.JOB.log", "test", "JOB", "=", "1", "||", "sleep", "600"
    )
    wait_until((tmp_path / "x.2.log").exists)
    (task,) = wait_until(lambda: [each for each in running() if each.endswith("_2")])
    ask("scancel", task)
    assert "1 / 2 failed, log is in x.2.log" in runner.communicate(timeout=120)[1]
    assert "cancelled" in (tmp_path / "x.2.log").read_text().lower()


def test_a_requeued_job_is_waited_for(tmp_path):
    job = "test -e begun || { touch begun ; sleep 600 ; }"
    runner = slurm_pl(tmp_path, "x.log", *job.split())
    wait_until((tmp_path / "begun").exists)
    (task,) = running()
    ask("scontrol", "requeue", task)
    wait_until(lambda: ask("squeue", "-h", "-t", "pending"))
    # Not in two minutes, nor at once, when the node may still refuse the job as killed.
    ask("scontrol", "update", f"JobId={task}", "StartTime=now+3")
    assert runner.communicate(timeout=120)[1] == "" and runner.returncode == 0


def test_ctrl_c_in_a_command_cancels_its_jobs(tmp_path):
    script = (
        "from pathlib import Path; from tests.jobs import workers\n"
        "from asrtrain.jobs.arrays import JobOptions, run_jobs\n"
        f"options = JobOptions(cmd={str(SLURM_PL)!r})\n"
        "run_jobs(workers.sleep, [{}] * 3, options, Path('log'), 'sleep')"
    )
    command = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
    )
    wait_until(running)
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait(60) != 0
    wait_until(lambda: not ask("squeue", "-h"))


def test_the_demo_gives_the_results_of_a_local_run(tmp_path):
    """Both train the network in one thread. Each GMM pass is an array, so there are few."""
    conf, gmm = tmp_path / "dnn.conf", tmp_path / "gmm.conf"
    gmm.write_text("--num-passes=3")
    demo = (ROOT / "recipes/demo/conf/dnn.conf").read_text()
    conf.write_text(demo + "--threads=1\n--max-epochs=2\n")
    for name, *runner in ["local"], ["slurm", "--cmd=slurm.pl"]:
        flags = ["--work-dir", tmp_path / name, "--dnn-config", conf, "--nj", 2, *runner]
        flags += ["--stop-stage", 9]  # later stages start no other kind of job
        done = run_recipe("demo", *flags, "--mono-config", gmm, "--tri-config", gmm)
        assert done.returncode == 0, done.stderr
    for name in "RESULTS", "exp/dnn/model.safetensors", "exp/dnn/decode_test/ctm":
        assert (tmp_path / "slurm" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()
    for folder in "data/train", "exp", "exp/mono", "exp/tri_ali", "exp/dnn/decode_test":
        assert list((tmp_path / "slurm" / folder).glob("log/*.1.log"))
