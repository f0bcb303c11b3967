"""Time asrtrain beside Kaldi, and print Markdown tables. Run it from the repository's root.

    python -m benchmarks.speed --an4 AN4 --recipe WORK_DIR [STAGE...]

It fails if the two sides of a row did not do the same work, but not if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import (
    chain,
    decoding,
    features,
    gmm,
    loader,
    releases,
    scaling,
    scoring,
    startup,
    step,
    trainer,
)
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import use_kaldi_and_this_checkout
from benchmarks.speed.table import print_rows

COMPARISONS = {
    "features": features.rows,
    "trainer": trainer.rows,
    "loader": loader.rows,
    "gmm": gmm.rows,
    "decoding": decoding.rows,
    "scoring": scoring.rows,
    "startup": startup.rows,
}
NETWORK = {"step": step.rows, "busy": step.busy_rows}
STAGES = COMPARISONS | NETWORK | {"chain": chain.rows, "releases": releases.rows} | scaling.STAGES
GROUPS = {"kaldi": list(COMPARISONS), "network": list(NETWORK), "scaling": list(scaling.STAGES)}
NEED_A_RECIPE = {"chain", "decoding", "startup"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    groups = "; ".join(f"{name} is {', '.join(stages)}" for name, stages in GROUPS.items())
    add("stages", nargs="*", metavar="STAGE", help=f"{groups}; releases (default: kaldi)")
    add("--an4", type=Path, help="the folder of AN4 that holds etc and wav")
    add("--recipe", type=Path, help="a finished recipe's work dir, for decoding and startup")
    add("--release", type=Path, help="the source tree of another release, for releases")
    add("--network", default="exp/dnn", help="the network within it (default: %(default)s)")
    add("--rounds", type=int, default=3, help="turns for each side (default: %(default)s)")
    add("--size", type=float, default=1.0, help="a factor on all amounts of speech, for trials")
    add("--work", type=Path, help="keep inputs and logs here, and reuse the inputs next time")
    given = parser.parse_args()
    given.stages = [each for name in given.stages or ["kaldi"] for each in GROUPS.get(name, [name])]
    if given.rounds < 1 or not given.size > 0:
        parser.error("--rounds and --size must be above 0")
    for stage in given.stages:
        if stage not in STAGES:
            parser.error(f"there is no stage {stage}: {groups}")
        needed = "recipe" if stage in NEED_A_RECIPE else "an4"
        if not ((path := getattr(given, needed)) and path.is_dir()):
            parser.error(f"the stage {stage} needs a directory as --{needed}")
    if "releases" in given.stages and not (given.release and (given.release / "recipes").is_dir()):
        parser.error("the stage releases needs the source tree of another release as --release")
    return given


def main() -> None:
    given = parse_arguments()
    use_kaldi_and_this_checkout()
    with tempfile.TemporaryDirectory(prefix="asrtrain-speed-") as scratch:
        bench = Bench(
            work=Path(given.work or scratch).resolve(),
            an4_corpus=given.an4 and given.an4.resolve(),
            recipe=given.recipe and given.recipe.resolve(),
            release=given.release and given.release.resolve(),
            network=given.network,
            rounds=given.rounds,
            size=given.size,
            cores=sorted(os.sched_getaffinity(0))[:2],
        )
        if not print_rows(row for stage in given.stages for row in STAGES[stage](bench)):
            sys.exit("ERROR: the rows marked UNEQUAL compare different work, so they do not count.")


if __name__ == "__main__":
    main()
