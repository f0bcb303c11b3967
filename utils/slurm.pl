#!/usr/bin/env python3
"""usage: slurm.pl [options] [JOB=1:N] LOG COMMAND...

Runs a bash command line on a Slurm cluster, as run.pl does on this machine, and waits for it. Each
job is a task of one array, and starts by sourcing ./path.sh if there is one. Ctrl-C cancels them.

--config FILE names the file that turns other options, such as --mem 4G, into sbatch's (default:
conf/slurm.conf here, or else beside this script's folder). --max-jobs-run N limits the jobs that
run at once.
"""

# This is Python under Kaldi's name, so that a cmd.sh that says slurm.pl works as it is.
# It needs run.pl beside it, and like that it keeps to Python 3.9.

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

UTILS = Path(__file__).resolve().parent
RUN_PL = str(UTILS / "run.pl")
CONF_LINE = re.compile(r"(option|default)\s+([\w-]+)=(\S+)\s*(.*)")
# How long a job's files may take to show on a network file system after it has left the queue.
LATE_FILE_SECONDS = 75


def fail(message: str) -> NoReturn:
    sys.exit(f"slurm.pl: {message}")


def sbatch_command(options: dict[str, str]) -> list[str]:
    """The conf's command, and the words that it gives for each option."""
    nearest = Path("conf/slurm.conf")
    conf = Path(options.get("config") or (nearest if nearest.exists() else UTILS.parent / nearest))
    command, rules, values = ["sbatch"], {}, {}
    for number, line in enumerate(conf.read_text(encoding="utf-8-sig").splitlines(), 1):
        if (words := line.partition("#")[0].split())[:1] == ["command"]:
            command = words[1:]
        elif found := CONF_LINE.fullmatch(" ".join(words)):
            kind, name = found[1], found[2].replace("-", "_")
            if kind == "default":
                values[name] = found[3]
            else:
                rules[name, found[3]] = found[4]
        elif words:
            fail(f"{conf}:{number}: expected command, option NAME=VALUE or default NAME=VALUE.")
    command = shlex.split(" ".join(command))
    for name, value in (values | options).items():
        if (rule := rules.get((name, value), rules.get((name, "*")))) is not None:
            command += [word.replace("$0", value) for word in shlex.split(rule)]
        elif name not in ("config", "max_jobs_run"):
            fail(f"{conf} has no line for --{name} {value}. Add one: option {name}=* ...")
    return command


def submit(request, folder: Path) -> list[str]:
    """Each task runs its job through run.pl, and leaves the exit status in the folder.

    Returns the words that name the array to squeue and scancel: any cluster, and then the id.
    """
    job = f'{request.variable}="$SLURM_ARRAY_TASK_ID"' if request.variable else ""
    run = shlex.join([sys.executable, RUN_PL])
    status = f'{shlex.quote(str(folder))}/"$SLURM_ARRAY_TASK_ID"'
    script = (
        "#!/usr/bin/env bash\n"
        "trap : TERM\n"  # so that a job which is told to stop has time to save
        f"rm -f {status}.status\n"  # of the attempt before a requeue
        "([ ! -f path.sh ] || . ./path.sh\n"
        f"exec {run} {job} {shlex.join([request.log, *request.command])})\n"
        f"code=$?\necho $code >{status}.new && mv {status}.new {status}.status\nexit $code\n"
    )
    tasks = f"{request.numbers[0]}-{request.numbers[-1]}"
    if "max_jobs_run" in request.options:
        tasks += f"%{request.options['max_jobs_run']}"
    name = Path(request.log).name.partition(".")[0]
    flags = ["--parsable", f"--job-name={name}", f"--array={tasks}"]
    flags.append(f"--output={str(folder).replace('%', '%%')}/%a.out")
    done = subprocess.run(
        sbatch_command(request.options) + flags,
        input=os.fsencode(script),
        stdout=subprocess.PIPE,
        start_new_session=True,  # so that Ctrl-C cannot leave a job whose id is unknown
    )
    if done.returncode != 0:
        fail("sbatch refused the jobs. Check its message against the options and the conf.")
    job_id, _, cluster = done.stdout.decode().strip().partition(";")
    return [f"--clusters={cluster}", job_id] if cluster else [job_id]


def is_queued(array: list[str]) -> bool:
    """A controller that does not answer may still be running the jobs."""
    *cluster, job_id = array
    done = subprocess.run(["squeue", *cluster, "-h", "-o", "%i", "-j", job_id], capture_output=True)
    if done.returncode != 0:
        return b"Invalid job id" not in done.stderr
    return any(line[:1].isdigit() for line in done.stdout.splitlines())  # not "CLUSTER: name"


def exited_well(status: Path) -> bool:
    with suppress(FileNotFoundError):
        return status.read_text().strip() == "0"
    return False


def wait(array: list[str], statuses: list[Path], stops: list[int]) -> None:
    """Files are watched closely. The controller is asked less and less often.

    A failure counts only once the array has left the queue, since Slurm may requeue the task.
    """
    start = asked = time.monotonic()
    deadline = float("inf")
    while not stops and (statuses := [each for each in statuses if not exited_well(each)]):
        now = time.monotonic()
        if now > deadline or (deadline < float("inf") and all(map(Path.exists, statuses))):
            return
        if now - asked > min(2 + (now - start) / 10, 60) and deadline == float("inf"):
            asked = now
            if not is_queued(array):
                deadline = now + LATE_FILE_SECONDS
        if deadline < float("inf"):
            tempfile.TemporaryFile(dir=statuses[0].parent).close()  # refreshes NFS's view
        time.sleep(min(0.05 + (now - start) / 100, 1))


def succeeded(folder: Path, number: int, log: Path) -> bool:
    """Slurm's own words on a job, such as why it was cancelled, are added to its log."""
    status, output = folder / f"{number}.status", folder / f"{number}.out"
    if exited_well(status):
        return True
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as stream:
        stream.write(output.read_bytes() if output.exists() else b"")
        if not status.exists():
            stream.write(b"# Slurm ended this job: it was cancelled, or ran into a limit.\n")
    return False


def main() -> None:
    run_pl = runpy.run_path(RUN_PL)
    request, stops = run_pl["parse"](sys.argv[1:], __doc__), []
    run_pl["on_stop"](lambda number, _: stops.append(number))
    logs = request.logs()
    for log in logs.values():
        log.unlink(missing_ok=True)
    home = logs[request.numbers[0]].absolute().parent
    home.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".slurm", dir=home))
    try:
        array = submit(request, folder)
        wait(array, [folder / f"{number}.status" for number in logs], stops)
        if stops:
            subprocess.run(["scancel", *array], start_new_session=True)
            sys.exit(128 + stops[0])
        if failed := [log for number, log in logs.items() if not succeeded(folder, number, log)]:
            fail(f"{len(failed)} / {len(logs)} failed, log is in {failed[0]}")
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        fail(str(error))
