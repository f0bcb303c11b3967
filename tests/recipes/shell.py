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
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_recipe(name, *flags, cwd=None):
    return run_script(ROOT / "recipes" / name / "run.sh", *flags, cwd=cwd)


def systems(work_dir):
    return [line.partition("] ")[2] for line in (work_dir / "RESULTS").read_text().splitlines()]
