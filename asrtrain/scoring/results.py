"""A work dir's RESULTS: a line for each system while it is current, and the final system last.

Copied recipes run this module, so its name and arguments stay:

    python -m asrtrain.scoring.results WORK                            drop the stale lines
    python -m asrtrain.scoring.results WORK first|last DECODE FILE...  add or replace a line

DECODE and the FILEs, which the score depends on, are relative to WORK.
"""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from asrtrain.base.errors import UserError, message_of
from asrtrain.base.files import NewerFormat, read_json, write_lines
from asrtrain.base.options import NoOptions
from asrtrain.base.outputs import Output

_OLD_RECORD = ".scored_from"  # 1.0.0's: cksum's output, a tab and a path on each line


def record(work: Path, place: str, decode: str, *files: str) -> None:
    # Without compute-wer's [PARTIAL]: a missing hypothesis counts as deletions.
    wer = _lines(work / decode / "scoring/wer")[0].partition("]")[0]
    with _output(work, decode, files).rebuilding():
        (work / decode / _OLD_RECORD).unlink(missing_ok=True)
        lines = _lines(work / "RESULTS") if (work / "RESULTS").exists() else []
        lines = [line for line in lines if line.partition("] ")[2] != decode]
        lines.insert(0 if place == "first" else len(lines), f"{wer}] {decode}")
        write_lines(work / "RESULTS", lines)


def scored_decodes(work: Path) -> list[str]:
    lines = _lines(work / "RESULTS") if (work / "RESULTS").exists() else []
    return [line.partition("] ")[2] for line in lines]


def move_last(work: Path, decode: str) -> None:
    lines = _lines(work / "RESULTS")
    write_lines(work / "RESULTS", sorted(lines, key=lambda line: line.partition("] ")[2] == decode))


def drop_stale(work: Path) -> None:
    kept, lines = [], _lines(work / "RESULTS")
    for line in lines:
        if _is_current(work, line.partition("] ")[2]):
            kept.append(line)
        else:
            print(f"Removed from RESULTS because it is out of date: {line}", file=sys.stderr)
    if kept != lines:  # It runs as a recipe exits, which may be because the disk is full.
        write_lines(work / "RESULTS", kept)


def _is_current(work: Path, decode: str) -> bool:
    if (work / decode / _OLD_RECORD).is_file():
        entries = (line.partition("\t") for line in _lines(work / decode / _OLD_RECORD))
        return all(_cksum(work / file) == checksum for checksum, _, file in entries)
    try:
        files = read_json(work / decode / ".result.json", "output record", 1)["inputs"]
    except NewerFormat:
        raise
    except UserError:
        return False
    return _output(work, decode, files).is_current()


def _output(work: Path, decode: str, files: Iterable[str]) -> Output:
    return Output(work / decode, "result", NoOptions(), {file: work / file for file in files}, ())


def _cksum(path: Path) -> str:
    fields = subprocess.run(["cksum", path.absolute()], capture_output=True).stdout.split()
    return b" ".join(fields[:2]).decode() or "missing"


def _lines(path: Path) -> list[str]:
    return [line.decode(errors="surrogateescape") for line in path.read_bytes().splitlines()]


if __name__ == "__main__":
    try:
        if len(sys.argv) > 2:
            record(Path(sys.argv[1]), *sys.argv[2:])
        else:
            drop_stale(Path(sys.argv[1]))
    except (UserError, OSError) as error:
        sys.exit(f"ERROR: {message_of(error)}")
