"""Trains aligners on TIMIT's audio and words, and compares their times with its own.

Montreal Forced Aligner's `mfa` must be on the PATH. Any other system is the name of a model
folder in WORK, which only aligns. A system that has a result in WORK is not run again.
Settings may be chosen by the first, third and further odd speakers only.
"""

import argparse
import difflib
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
from praatio import textgrid

RATE = 16000
RECIPE = Path(__file__).resolve().parents[1] / "recipes/custom/run.sh"
# TIMIT's phones that CMUdict writes otherwise, and those that it does not write.
IN_CMUDICT = {
    "ax": "ah", "ax-h": "ah", "ix": "ih", "axr": "er", "ux": "uw", "hv": "hh", "dx": "t",
    "el": "l", "em": "m", "en": "n", "nx": "n", "eng": "ng",
}  # fmt: skip
UNWRITTEN = ("h#", "pau", "epi", "q")
AFFRICATES = {"d": "jh", "t": "ch"}

Interval = tuple[float, float, str]


def command_of(name: str) -> list[str]:
    if name == "mfa":
        flags = ["--output_directory", "mfa/aligned", "-j", "1", "--no_use_mp"]
        return ["mfa", "train", "corpus", "lexicon.txt", "mfa/model.zip", *flags]
    if name != "asrtrain":
        flags = ["--lexicon", "lexicon.txt", name, "corpus", f"{name}/aligned"]
        return ["asrtrain", "force-align", *flags]
    flags = ["--corpus", "corpus", "--lexicon", "lexicon.txt", "--work-dir", name, "--nj", "1"]
    return [str(RECIPE), "--align-only", "true", *flags]


def name_of(path: Path) -> str:
    return f"{path.parent.name}_{path.stem}"


def prepare(timit: Path, cmudict: Path, work: Path) -> None:
    """Both get only CMUdict's entries for the words that are said."""
    said = set()
    for truth in timit.rglob("*.wrd"):
        (folder := work / "corpus" / truth.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(truth.with_suffix(".flac"), folder / f"{name_of(truth)}.flac")
        words = [word for _, _, word in read_truth(truth)]
        (folder / f"{name_of(truth)}.txt").write_text(" ".join(words))
        said.update(words)
    lines = (re.sub(r"\(\d\)| #.*", "", line) for line in cmudict.read_text().splitlines())
    entries = (line.replace(" ", "\t", 1) for line in lines if line.split()[0] in said)
    (work / "lexicon.txt").write_text("".join(f"{entry}\n" for entry in entries))


def cpu_seconds(name: str, work: Path) -> float:
    if not (record := work / f"{name}.seconds").exists():
        settings = {"MFA_ROOT_DIR": str(work.resolve() / "mfa"), "OMP_NUM_THREADS": "1"}
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command_of(name), cwd=work, env=os.environ | settings, check=True)
        record.write_text(f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before}\n")
    return float(record.read_text())


def read_truth(path: Path) -> list[Interval]:
    rows = map(str.split, path.read_text().splitlines())
    return [(int(start) / RATE, int(end) / RATE, label) for start, end, label in rows]


def true_phones(path: Path) -> list[Interval]:
    """In CMUdict's terms, where a stop takes in its closure."""
    phones: list[Interval] = []
    closure = ""
    for start, end, phone in read_truth(path):
        if phone in (closure, AFFRICATES.get(closure)):
            start = phones.pop()[0]
        closure = phone[0] if phone.endswith("cl") else ""
        if phone not in UNWRITTEN:
            phones.append((start, end, closure or IN_CMUDICT.get(phone, phone)))
    return phones


def errors_in_ms(truths: list[Interval], found: list[Interval]) -> list[float]:
    """Of the start and the end of each label that both have, in the same order."""
    names = ([re.sub(r"\d", "", row[2]).lower() for row in rows] for rows in (truths, found))
    blocks = difflib.SequenceMatcher(None, *names, autojunk=False).get_matching_blocks()
    pairs = ((truths[i + n], found[j + n]) for i, j, size in blocks for n in range(size))
    return [round(1000 * abs(a[side] - b[side]), 3) for a, b in pairs for side in (0, 1)]


def summary(speakers: list[Path], aligned: Path) -> str:
    grids = {path.stem: path for path in aligned.rglob("*.TextGrid")}
    parts = []
    for tier, suffix, read in (("words", "wrd", read_truth), ("phones", "phn", true_phones)):
        errors, total = [], 0
        for path in (path for speaker in speakers for path in speaker.glob(f"*.{suffix}")):
            total += 2 * len(truths := read(path))
            if grid := grids.get(name_of(path)):
                found = textgrid.openTextgrid(str(grid), includeEmptyIntervals=False).getTier(tier)
                errors += errors_in_ms(truths, list(found.entries))
        close = np.mean(np.array(errors) <= 20)
        parts.append(f"{tier} {np.mean(errors):.1f} ms, {close:.1%} ({len(errors)} of {total})")
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("timit", "cmudict", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--systems", nargs="+", default=["asrtrain", "mfa"])
    args = parser.parse_args()
    prepare(args.timit, args.cmudict, args.work)
    speakers = sorted({path.parent for path in args.timit.rglob("*.wrd")})
    for name in args.systems:
        print(f"{name}: {cpu_seconds(name, args.work):.0f} CPU seconds. Mean error, within 20 ms:")
        for half, chosen in (("odd", speakers[::2]), ("even", speakers[1::2])):
            print(f"  {half} speakers: {summary(chosen, args.work / name / 'aligned')}")


if __name__ == "__main__":
    main()
