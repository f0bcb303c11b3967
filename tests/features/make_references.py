"""Makes references/ again with Kaldi on the path: python -m tests.features.make_references"""

import subprocess
import tempfile
from pathlib import Path

import soundfile

from asrtrain.base.conf_files import resolve
from asrtrain.features.extractor import extractor_options
from tests.features.signals import vowel

REFERENCES = Path(__file__).with_name("references")

_COMMON = [
    "",
    "snip-edges=false",
    "snip-edges=false frame-length=5 frame-shift=12 num-mel-bins=13",
    *(f"window-type={name}" for name in ("hamming", "hanning", "rectangular", "sine", "blackman")),
    "window-type=blackman blackman-coeff=0.45",
    "frame-length=32 frame-shift=8",
    "preemphasis-coefficient=0 remove-dc-offset=false",
    "round-to-power-of-two=false",
    "num-mel-bins=80",
    "low-freq=200 high-freq=-400",
    "low-freq=0 high-freq=3800",
    "vtln-warp=0.85",
    "vtln-warp=1.15 vtln-low=200 vtln-high=7000",
    "use-energy=true energy-floor=1e8",
    "use-energy=true raw-energy=false htk-compat=true",
    "use-energy=false htk-compat=true",
    "subtract-mean=true",
    "sample-frequency=8000 num-mel-bins=40",
    "sample-frequency=22050 snip-edges=false",
    "sample-frequency=44100",
]
CASES = [
    *(("fbank", flags) for flags in [*_COMMON, "use-power=false", "use-log-fbank=false"]),
    *(("mfcc", flags) for flags in [*_COMMON, "cepstral-lifter=0", "num-ceps=40 num-mel-bins=40"]),
]


def key_of(flags):
    return ",".join(flags.split()) or "defaults"


def options_of(kind, flags):
    values = dict(flag.split("=") for flag in f"dither=0 {flags}".split())
    return resolve(extractor_options(kind, {}), [], values)


def command_of(kind, flags):
    """Reads wav.scp and prints an archive."""
    options = (f"--{flag}" for flag in f"dither=0 {flags}".split())
    return " ".join([f"compute-{kind}-feats", *options, "scp:wav.scp ark:-"])


def main():
    archives = dict.fromkeys(("fbank", "mfcc"), b"")
    with tempfile.TemporaryDirectory() as folder:
        for kind, flags in CASES:
            rate = options_of(kind, flags).sample_rate
            soundfile.write(Path(folder, "a.wav"), vowel(rate=rate), rate)
            Path(folder, "wav.scp").write_text(f"{key_of(flags)} a.wav\n")
            archives[kind] += subprocess.check_output(command_of(kind, flags).split(), cwd=folder)
    for kind, archive in archives.items():
        (REFERENCES / f"{kind}.ark").write_bytes(archive)


if __name__ == "__main__":
    main()
