"""slurm.pl as `init` copies it, with a stand-in for sbatch that runs the tasks at once."""

import os
import subprocess

import pytest

import asrtrain

SBATCH = """#!/bin/sh
echo "$*" >submitted
cat >script
for task in 2 3; do SLURM_ARRAY_TASK_ID=$task bash script; done
echo "17;far"
"""
# The first time, it shows task 3 as requeued if the file `requeue` exists, and runs it again.
SQUEUE = """#!/bin/sh
echo "$*" >asked
echo "CLUSTER: far"
if rm requeue 2>/dev/null; then echo 17_3; SLURM_ARRAY_TASK_ID=3 bash script; fi
"""


@pytest.fixture
def slurm_pl(tmp_path, monkeypatch):
    asrtrain.init("custom", tmp_path / "my recipe")
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "squeue").write_text(SQUEUE)
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "queue").write_text("command sh sbatch\noption mem=* --mem $0\n")

    def run(*words):
        command = [tmp_path / "my recipe/utils/slurm.pl", "--config", "queue", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run


def test_jobs_become_an_array_and_leave_only_their_logs(slurm_pl, tmp_path):
    done = slurm_pl("--mem=4G", "-tc", "1", "JOB=2:3", "log/x.JOB.log", "test", "JOB", "=", "2")
    assert done.returncode == 1 and "slurm.pl: 1 / 2 failed, log is in log/x.3.log" in done.stderr
    submitted = (tmp_path / "submitted").read_text()
    assert submitted.startswith("--mem 4G ") and " --array=2-3%1 " in submitted
    assert sorted(path.name for path in (tmp_path / "log").iterdir()) == ["x.2.log", "x.3.log"]


def test_a_requeued_job_is_awaited_on_its_own_cluster_and_has_path_sh(slurm_pl, tmp_path):
    (tmp_path / "requeue").touch()
    (tmp_path / "path.sh").write_text("export LAST=3\n")
    job = ["test", "JOB", "-lt", "$LAST", "||", "test", "!", "-e", "requeue"]
    assert slurm_pl("JOB=2:3", "x.JOB.log", *job).returncode == 0
    assert (tmp_path / "asked").read_text() == "--clusters=far -h -o %i -j 17\n"
    assert "(code 0)" in (tmp_path / "x.3.log").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["JOB=3:2", "JOB.log", "true"], "slurm.pl: invalid job range"),
        (["--max-jobs-run", "x", "a.log", "true"], "must be 1 or more"),
        (["--colour", "red", "a.log", "true"], "no line for --colour red"),
        (["a.log"], "usage: slurm.pl"),
    ],
)
def test_mistakes_are_named_before_anything_is_submitted(slurm_pl, tmp_path, words, message):
    done = slurm_pl(*words)
    assert done.returncode == 1 and message in done.stderr
    assert not (tmp_path / "submitted").exists()
