"""Time `asrtrain transcribe` on one core beside its peers. Run it from the repository's root.

    python -m benchmarks.transcription MODEL DATA [--minutes M] [PEER...]

The clips of the data dir DATA are joined into one recording. Each side is a whole process.

The peers need an environment of their own, whose python is PYTHON below:

    pip install pocketsphinx faster-whisper transformers torch
    ct2-transformers-converter --model openai/whisper-small --quantization int8 \\
      --copy_files tokenizer.json --output_dir CONVERTED
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from asrtrain.corpus import splitting
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.normalise import normalise
from asrtrain.model.network_header import as_header, read_description
from asrtrain.scoring.errors import count_errors
from benchmarks.loose_transcripts import join
from benchmarks.speed.processes import ASRTRAIN, ROOT, median_cost, median_ratio, quoted, run

PEERS = ROOT / "benchmarks/peers"
TRANSCRIBE = f"{ASRTRAIN} transcribe {{}} speech.wav | cut -f 2"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.transcription",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def path(text: str) -> Path:
        return Path(text).absolute()  # a link to a venv's python must not be followed

    add = parser.add_argument
    add("model", type=path)
    add("data", type=path)
    add("--minutes", type=float, default=np.inf, help="take evenly spaced clips for about so long")
    add("--rounds", type=int, default=1, help="turns for each side")
    add("--release", type=path, metavar="SOURCE", help="a checkout of 1.0.0, for the same weights")
    add("--pocketsphinx", type=path, metavar="PYTHON")
    add("--faster-whisper", type=path, nargs=2, metavar=("PYTHON", "CONVERTED"))
    add("--whisper-beam", type=int, nargs="+", default=[5], help="faster-whisper's default is 5")
    return parser.parse_args()


def chosen_clips(data: DataDir, minutes: float) -> list[str]:
    seconds = splitting.weights(data)
    keys, share = list(seconds), min(1.0, 60 * minutes / sum(seconds.values()))
    if (count := round(share * len(keys))) < 2:
        return [min(keys, key=lambda key: abs(seconds[key] - 60 * minutes))]
    return [keys[number * len(keys) // count] for number in range(count)]


def copy_for_first_release(model: Path, copy: Path) -> None:
    """Version 2 of either file only adds fields, which release 1.0.0 passes over."""
    shutil.copytree(model, copy)
    settings = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(settings | {"version": 1}))
    header = as_header(read_description(model / "network") | {"version": 1})
    name = "network/model.safetensors"
    save_file(load_file(model / name), copy / name, header)


def commands(given: argparse.Namespace, folder: Path) -> dict[str, str]:
    model = quoted(given.model)
    sides = {"asrtrain": f"PYTHONPATH={quoted(ROOT)} {TRANSCRIBE.format(model)}"}
    if given.release:
        copy_for_first_release(given.model, folder / "old")
        sides["asrtrain 1.0.0"] = f"PYTHONPATH={quoted(given.release)} {TRANSCRIBE.format('old')}"
    if given.pocketsphinx:
        program = " ".join(map(quoted, [given.pocketsphinx, PEERS / "with_pocketsphinx.py"]))
        sides["pocketsphinx"] = f"{program} {model} speech.wav"
    for beam in given.whisper_beam if given.faster_whisper else ():
        python, converted = given.faster_whisper
        program = " ".join(map(quoted, [python, PEERS / "with_faster_whisper.py", converted]))
        sides[f"faster-whisper, beam {beam}"] = f"{program} speech.wav {beam}"
    return sides


def main() -> None:
    given, core = parse_arguments(), sorted(os.sched_getaffinity(0))[-1:]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    data = DataDir.load(given.data)
    with tempfile.TemporaryDirectory(prefix="asrtrain-transcription-") as scratch:
        sides = commands(given, folder := Path(scratch))
        join(data, chosen_clips(data, 0.05), folder / "speech.wav")
        for name, command in sides.items():
            if name.startswith("asrtrain"):  # to compile the kernels
                run(command, folder, core)
        clips = join(data, chosen_clips(data, given.minutes), folder / "speech.wav")
        said = [word for clip in clips for word in clip.words]
        costs, rates = {name: [] for name in sides}, {}
        for name, command in [*sides.items()] * given.rounds:
            costs[name].append(run(f"{command} >heard", folder, core))
            heard = normalise(" ".join((folder / "heard").read_text().split()), data.case)
            rates[name] = count_errors(said, heard.split()).rate
    print(f"{clips[-1].end:.1f} seconds of speech, {len(said)} words\n")
    print("| Program | WER % | Seconds | CPU seconds | Times ours | In CPU time | Peak MB |")
    print("|---" * 7 + "|")
    our_seconds, our_cpu, _ = zip(*costs["asrtrain"], strict=True)
    for name, rounds in costs.items():
        (seconds, cpu, _), cost = zip(*rounds, strict=True), median_cost(rounds)
        print(
            f"| {name} | {100 * rates[name]:.1f} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} "
            f"| {median_ratio(seconds, our_seconds):.2f} | {median_ratio(cpu, our_cpu):.2f} "
            f"| {cost.megabytes:.0f} |"
        )


if __name__ == "__main__":
    main()
