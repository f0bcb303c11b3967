"""A command for torchrun that can kill a rank, or give a lone process the batches of two ranks.

usage: ranked_run.py [--kill-rank=R:EPOCH:BATCH | --as-ranks=N] COMMAND ARGUMENTS...
"""

import atexit
import itertools
import os
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

from asrtrain.__main__ import run
from asrtrain.tasks.speech import ChunkBatches
from asrtrain.training.learner import Learner

real_batches = ChunkBatches.batches


def kill_rank(rank, *place):
    def batches(self, epoch, start, device):
        for number, batch in enumerate(real_batches(self, epoch, start, device), start):
            if os.environ["RANK"] == str(rank) and (epoch, number) == place:
                os.kill(os.getpid(), signal.SIGKILL)
            yield batch

    ChunkBatches.batches = batches


def as_ranks(ranks):
    """Each step accumulates one batch of every share that still has one."""
    accumulate, count = Learner.accumulate, ChunkBatches.num_batches
    rest_of_step = []

    def shares(self):
        return [self.share(rank, ranks) for rank in range(ranks)]

    def batches(self, epoch, start, device):
        if epoch == 0:
            with closing(real_batches(self, epoch, start, device)) as held_out:
                yield from held_out
            return
        own = [list(real_batches(each, epoch, start, device)) for each in shares(self)]
        print("batches of the shares:", *map(len, own), file=sys.stderr)
        for step in itertools.zip_longest(*own):
            first, *rest_of_step[:] = filter(None, step)
            yield first

    def accumulate_step(self, batch):
        for other in rest_of_step:
            accumulate(self, other)
        return accumulate(self, batch)

    ChunkBatches.batches, Learner.accumulate = batches, accumulate_step
    ChunkBatches.num_batches = lambda self, epoch: (
        max(count(each, epoch) for each in shares(self)) if epoch else count(self, epoch)
    )


def count_gloo_threads():
    names = []
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended
            names.append((thread / "comm").read_text())
    print(f"gloo threads at exit: {sum('gloo_runloop' in name for name in names)}", flush=True)


if __name__ == "__main__":
    name, _, value = sys.argv[1].partition("=")
    if change := {"--kill-rank": kill_rank, "--as-ranks": as_ranks}.get(name):
        change(*map(int, value.split(":")))
        del sys.argv[1]
    atexit.register(count_gloo_threads)
    run()
