"""The settings of a benchmark run, and the AN4 system that several stages start from."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.processes import ASRTRAIN, PYTHON, ROOT, Cost, quoted, run

NNET1_PDFS = 744  # as in Kaldi's own AN4 recipe


@dataclass(frozen=True)
class Bench:
    work: Path
    an4_corpus: Path
    recipe: Path
    release: Path
    network: str
    rounds: int
    size: float
    cores: list[int]

    @property
    def one_core(self) -> list[int]:
        return self.cores[-1:]

    @property
    def all_cores_text(self) -> str:
        return "two cores" if len(self.cores) == 2 else "one core"

    @contextmanager
    def folder(self, name: str) -> Iterator[Path]:
        """An empty directory for a stage. Only the logs outlast a stage that ends well."""
        folder = self.work / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        yield folder
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.suffix != ".log":
                path.unlink()

    def take_turns(
        self, folder: Path, sides: Mapping[str, tuple[str, list[int]]]
    ) -> dict[str, list[Cost]]:
        """Run each side's command on its cores, once a round. It fills `folder/SIDE` anew."""
        costs: dict[str, list[Cost]] = {side: [] for side in sides}
        for _ in range(self.rounds):
            for side, (command, cores) in sides.items():
                shutil.rmtree(folder / side, ignore_errors=True)
                (folder / side).mkdir()
                costs[side].append(run(command, folder, cores, log=side))
        return costs

    def an4(self) -> Path:
        """A folder with AN4's training set as data, and with lang, mono, tri and their labels.

        Making it also compiles the kernels of features and GMMs.
        """
        folder = self.work / "an4"
        if (folder / "done").exists():
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        commands = f"""
            {PYTHON} {quoted(ROOT / "recipes/an4/local/prepare.py")} {quoted(self.an4_corpus)} local
            {ASRTRAIN} import-corpus local/train data
            {ASRTRAIN} make-fbank --num-mel-bins=40 data
            {ASRTRAIN} prepare-lang --lexicon local/lexicon.txt data lang
            {ASRTRAIN} train-mono data lang mono
            {ASRTRAIN} train-tri --num-leaves={NNET1_PDFS} data lang mono tri
            {ASRTRAIN} make-graph lang local/lm.arpa mono mono/graph
            {ASRTRAIN} ali-to-pdf mono "ark,scp:$PWD/mono.ark,mono.scp"
            {ASRTRAIN} ali-to-pdf tri "ark,scp:$PWD/tri.ark,tri.scp"
            touch done
        """
        run(commands, folder, self.cores)
        return folder
