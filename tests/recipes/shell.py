import os
import subprocess
import sysconfig

from tests.conftest import ROOT


def run_script(*words, cwd=None):
    """Run a script with the tests' own asrtrain first on the path."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        # Tests share the cores, and torch's threads spin while they wait for each other.
        env={**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_recipe(name, *flags, cwd=None):
    return run_script(ROOT / "recipes" / name / "run.sh", *flags, cwd=cwd)


def error_rates(work_dir):
    """The WER of each system in RESULTS, in percent and in the file's order."""
    lines = (work_dir / "RESULTS").read_text().splitlines()
    return {line.partition("] ")[2]: float(line.split()[1]) for line in lines}


def systems(work_dir):
    return [line.partition("] ")[2] for line in (work_dir / "RESULTS").read_text().splitlines()]
