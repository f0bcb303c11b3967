"""A recipe's held-out speakers on one core, from the same graph and the same stored scores."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, quoted, run
from benchmarks.speed.replicas import FRAMES_AN_HOUR, read_index, replicate
from benchmarks.speed.table import Check, Row, speed_up

HOURS = 0.03  # Kaldi takes minutes even over this
SEARCH = "--beam=15 --max-active=7000"
# Our flags, Kaldi's, and the target. Kaldi's decoder is at its fastest with the least lattice.
MODES = {
    "best path": ("--lattice-beam=0", "--lattice-beam=0.01 --determinize-lattice=false", 4),
    "lattices": ("--lattice-beam=8", "--lattice-beam=8", 2),
}
ROUNDING = 0.02


def rows(bench: Bench) -> Iterator[Row]:
    source = bench.recipe / "data/cv"
    with bench.folder("decoding") as folder:
        frames = HOURS * FRAMES_AN_HOUR * bench.size
        data = replicate(source, folder / "data", frames, source / "feats.scp")
        replicate(source, folder / "warm", 1, source / "feats.scp")
        (folder / "graph").symlink_to(bench.recipe / "exp/tri/graph_cv")
        (folder / "model").symlink_to(bench.recipe / "exp/tri")
        network = quoted(bench.recipe / bench.network)
        decode = f"{ASRTRAIN} decode {SEARCH} --lm-weight=10"
        setup = f"""
            {ASRTRAIN} forward --device=cpu {network} data ark:scores
            {decode} graph model warm warm_out
        """
        run(setup, folder, bench.cores)
        for mode, (our_flags, kaldi_flags, target) in MODES.items():
            ours = f"{decode} {our_flags} --log-likelihoods=ark:scores graph model data ours"
            kaldi = (
                f"latgen-faster-mapped {SEARCH} --acoustic-scale=0.1 --allow-partial {kaldi_flags} "
                "model/final.mdl graph/HCLG.fst ark:scores 'ark:| gzip -c >kaldi/lat.1.gz'"
            )
            sides = {"ours": (ours, bench.one_core), "kaldi": (kaldi, bench.one_core)}
            costs = bench.take_turns(folder, sides)
            check = compare_costs(*(_best_costs(bench, folder / side) for side in sides))
            work = f"Decoding {data.hours * 60:.0f} minutes, {mode}, one core"
            name = "`latgen-faster-mapped`"
            yield speed_up(work, costs["ours"], name, costs["kaldi"], target, check)


def _best_costs(bench: Bench, decoded: Path) -> dict[str, float]:
    """As Kaldi reads them from either side's lattices."""
    command = (
        "lattice-1best --acoustic-scale=0.1 'ark:gunzip -c lat.1.gz |' ark:- | "
        "nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:graph.txt ark,t:acoustic.txt"
    )
    run(command, decoded, bench.cores)
    graph, acoustic = (read_index(decoded / name) for name in ("graph.txt", "acoustic.txt"))
    return {key: float(graph[key]) + 0.1 * float(acoustic[key]) for key in graph}


def compare_costs(ours: dict[str, float], kaldi: dict[str, float]) -> Check:
    """A side makes a search error where the other finds a cheaper path."""
    keys = ours.keys() | kaldi.keys()
    gaps = [ours.get(key, float("inf")) - kaldi.get(key, float("inf")) for key in keys]
    mine, theirs = sum(gap > ROUNDING for gap in gaps), sum(gap < -ROUNDING for gap in gaps)
    return Check(mine <= theirs, f"search errors {mine} / {theirs} in {len(keys)} utterances")
