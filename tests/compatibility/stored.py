"""What the tests of stored work share with the script that records it."""

import json
from pathlib import Path

import torch

import asrtrain

RELEASES = Path(__file__).with_name("releases")


def parse(line):
    name, *words = line.split()
    flags = (word[2:].split("=", 1) for word in words if word.startswith("--"))
    arguments = [word for word in words if not word.startswith("--")]
    return name, arguments, {key.replace("-", "_"): value for key, value in flags}


def run(line):
    """Call the function that a command line names. Commas join the paths of one argument."""
    name, arguments, options = parse(line)
    paths = (each.split(",") if "," in each and ":" not in each else each for each in arguments)
    function = fit if name == "fit" else getattr(asrtrain, name.replace("-", "_"))
    return function(*paths, **options)


def outcome(lines, file):
    """The text of a file that the commands write, or else what the last one prints."""
    result = [run(line) for line in lines][-1]
    if file is not None:
        return Path(file).read_text()
    return "\n".join(result) if isinstance(result, list) else str(result)


def fit(exp, **options):
    # Exact in binary, so that the data's fingerprint is the same on every machine.
    inputs = (torch.arange(128).reshape(64, 2) % 17) / 16
    data = (inputs, inputs[:, :1] - inputs[:, 1:])
    torch.manual_seed(0)
    model, loss = torch.nn.Linear(2, 1), torch.nn.functional.mse_loss
    return asrtrain.fit(model, loss, "adamw", data, data, exp=exp, **options)


def history(exp):
    """The rows of a run, or of all the layers of a pretraining."""
    files = sorted(Path(exp).rglob("status.json"))
    return [row for file in files for row in json.loads(file.read_text())["history"]]
