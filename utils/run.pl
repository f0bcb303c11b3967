#!/usr/bin/env python3
"""usage: run.pl [options] [JOB=1:N] LOG COMMAND...

Runs a bash command line on this machine, once for each job, with JOB replaced by the job's number
in LOG and COMMAND. Write \\| and \\> for a pipe or a redirection within the job.

--max-jobs-run N limits the jobs that run at once (default: the number of cores). Options meant for
a queue, such as --mem 4G, are accepted and ignored.
"""

# This is Python under Kaldi's name, so that a cmd.sh that says run.pl works as it is.

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

JOB_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
GRACE_SECONDS = 60  # for jobs that have been told to stop, as training saves its state then
VALUES_TAKEN = {"-V": 0, "-pe": 2}  # every other option takes one value


class Job(NamedTuple):
    log: Path
    command: str


def parse(words):
    """The jobs, and how many may run at once."""
    limit, variable, numbers = os.cpu_count() or 1, None, [1]
    while len(words) >= 2:
        if found := JOB_RANGE.fullmatch(words[0]):
            variable = found[1]
            numbers = range(int(found[2]), int(found[3] or found[2]) + 1)
            if not numbers or numbers[0] < 1:
                sys.exit(f"run.pl: invalid job range {words[0]}. Write it as JOB=1:N.")
            words = words[1:]
        elif words[0].startswith("-"):
            if words[0] in ("--max-jobs-run", "-tc"):
                if not words[1].isdecimal() or int(words[1]) < 1:
                    sys.exit(f"run.pl: {words[0]} must be 1 or more, not {words[1]}.")
                limit = int(words[1])
            words = words[1 + VALUES_TAKEN.get(words[0], 1) :]
        else:
            break
    if len(words) < 2:
        sys.exit(__doc__)
    log, command = words[0], " ".join(map(quote, words[1:]))
    if variable is None:
        return [Job(Path(log), command)], limit
    if len(numbers) > 1 and variable not in log:
        sys.exit(f"run.pl: the jobs would all write to {log}. Put {variable} in its name.")
    jobs = [(log.replace(variable, str(n)), command.replace(variable, str(n))) for n in numbers]
    return [Job(Path(log), command) for log, command in jobs], limit


def quote(word):
    """Keep a word with white space whole, and leave the rest for bash to interpret."""
    if re.fullmatch(r"\S+", word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


def run(job, running, stops):
    if stops:
        return 1
    job.log.parent.mkdir(parents=True, exist_ok=True)
    job.log.write_bytes(os.fsencode(f"# {job.command}\n# Started at {time.ctime()}\n#\n"))
    start = time.monotonic()
    with job.log.open("a") as log:
        # A process group of its own, so that a whole pipeline can be stopped.
        process = subprocess.Popen(
            ["bash", "-c", job.command], stdout=log, stderr=log, start_new_session=True
        )
        running.add(process)
        if stops:
            os.killpg(process.pid, signal.SIGTERM)
        status = process.wait()
        running.remove(process)
        status = 128 - status if status < 0 else status
        seconds = round(time.monotonic() - start)
        print(f"# Accounting: time={seconds} threads=1", file=log)
        print(
            f"# Ended (code {status}) at {time.ctime()}, elapsed time {seconds} seconds", file=log
        )
    return status


def main():
    jobs, limit = parse(sys.argv[1:])
    running, stops = set(), []

    def stop(number, _frame):
        stops.append(number)
        signal.alarm(GRACE_SECONDS)
        for process in list(running):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    with ThreadPoolExecutor(limit) as pool:
        statuses = list(pool.map(lambda job: run(job, running, stops), jobs))
    if stops:
        sys.exit(128 + stops[0])
    if failed := [job.log for job, status in zip(jobs, statuses, strict=True) if status != 0]:
        sys.exit(f"run.pl: {len(failed)} / {len(jobs)} failed, log is in {failed[0]}")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"run.pl: {error}")
