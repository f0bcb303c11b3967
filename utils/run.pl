#!/usr/bin/env python3
"""usage: run.pl [options] [JOB=1:N] LOG COMMAND...

Runs a bash command line on this machine, once for each job, with JOB replaced by the job's number
in LOG and COMMAND. Write \\| and \\> for a pipe or a redirection within the job.

--max-jobs-run N limits the jobs that run at once (default: the number of cores). With --gpu N,
each job gets N GPUs of its own, and waits until they are free. Other options meant for a queue,
such as --mem 4G, are accepted and ignored.
"""

# This is Python under Kaldi's name, so that a cmd.sh that says run.pl works as it is.
# It keeps to Python 3.9, as the system's python3 may run it. slurm.pl uses `parse` and `on_stop`.

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

JOB_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
GRACE_SECONDS = 60  # for jobs that have been told to stop, as training saves its state then
VALUES_TAKEN = {"-V": 0, "-pe": 2}  # every other option takes one value


class Request(NamedTuple):
    options: dict[str, str]
    variable: str | None
    numbers: range
    log: str
    command: list[str]

    def for_job(self, text, number):
        return text.replace(self.variable, str(number)) if self.variable else text

    def logs(self):
        return {number: Path(self.for_job(self.log, number)) for number in self.numbers}


def parse(words, usage):
    """What a command line asks for. A mistake in it is a ValueError."""
    options, variable, numbers = {}, None, range(1, 2)
    while len(words) >= 2:
        word, *rest = words
        if found := JOB_RANGE.fullmatch(word):
            variable, numbers = found[1], range(int(found[2]), int(found[3] or found[2]) + 1)
            if not numbers or numbers[0] < 1:
                raise ValueError(f"invalid job range {word}. Write it as JOB=1:N.")
            words = rest
        elif word.startswith("-"):
            flag, equals, value = word.partition("=")
            taken = 0 if equals else VALUES_TAKEN.get(flag, 1)
            name = "max_jobs_run" if flag == "-tc" else flag.lstrip("-").replace("-", "_")
            options[name], words = value or " ".join(rest[:taken]), rest[taken:]
        else:
            break
    if len(words) < 2:
        sys.exit(usage)
    limit = options.get("max_jobs_run", "1")
    if not limit.isdecimal() or int(limit) < 1:
        raise ValueError(f"--max-jobs-run must be 1 or more, not {limit}.")
    if len(numbers) > 1 and variable not in words[0]:
        raise ValueError(f"the jobs would all write to {words[0]}. Put {variable} in its name.")
    return Request(options, variable, numbers, words[0], words[1:])


def on_stop(handler):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def quote(word):
    """Keep a word with white space whole, and leave the rest for bash to interpret."""
    if re.fullmatch(r"\S+", word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


def visible_gpus():
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
    with suppress(OSError):
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
        return re.findall(r"^GPU (\d+):", listed, re.MULTILINE)
    return []


def slots(options):
    """The environment variables of each job that may run at once."""
    count = options.get("gpu", "0").rpartition(":")[2]  # Slurm's a100:1 names a kind too
    if not count.isdecimal():
        raise ValueError(f"--gpu must be a number of GPUs, not {options['gpu']}.")
    limit, wanted = int(options.get("max_jobs_run", 0)), int(count)
    if not wanted:
        return [{}] * (limit or os.cpu_count() or 1)
    gpus = visible_gpus()
    groups = [gpus[end - wanted : end] for end in range(wanted, len(gpus) + 1, wanted)]
    if not groups:
        print(f"run.pl: --gpu is {wanted}, and {len(gpus)} were found.", file=sys.stderr)
        return [{}] * (limit or 1)
    shares = [{"CUDA_VISIBLE_DEVICES": ",".join(group)} for group in groups]
    return [shares[slot % len(shares)] for slot in range(limit or len(shares))]


def run(command, path, variables, running, stops):
    if stops:
        return 1
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(f"# {command}\n# Started at {time.ctime()}\n#\n"))
    start = time.monotonic()
    with path.open("a") as log:
        # A process group of its own, so that a whole pipeline can be stopped.
        process = subprocess.Popen(
            ["bash", "-c", command],
            stdout=log,
            stderr=log,
            env=os.environ | variables,
            start_new_session=True,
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
    request = parse(sys.argv[1:], __doc__)
    command, logs = " ".join(map(quote, request.command)), request.logs()
    running, stops = set(), []

    def stop(number, _frame):
        stops.append(number)
        signal.alarm(GRACE_SECONDS)
        for process in list(running):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)

    def run_in_slot(number, log):
        variables = free.get()
        try:
            return run(request.for_job(command, number), log, variables, running, stops)
        finally:
            free.put(variables)

    free = SimpleQueue()
    for variables in slots(request.options)[: len(logs)]:
        free.put(variables)
    on_stop(stop)
    with ThreadPoolExecutor(free.qsize()) as pool:
        jobs = {log: pool.submit(run_in_slot, number, log) for number, log in logs.items()}
    if stops:
        sys.exit(128 + stops[0])
    if failed := [log for log, job in jobs.items() if job.result() != 0]:
        sys.exit(f"run.pl: {len(failed)} / {len(jobs)} failed, log is in {failed[0]}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"run.pl: {error}")
