from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import asrtrain
from asrtrain import UserError
from asrtrain.base.conf_files import resolve
from asrtrain.base.options import from_record, option, to_record
from asrtrain.cli.arguments import parse_command_line


@dataclass(frozen=True)
class Inner:
    """Inner."""

    num_bins: int = option(23, "", at_least=3)
    jobs: int | None = option(None, "", unset="auto", affects_result=False)


@dataclass(frozen=True)
class Outer:
    """Outer."""

    rate: float = option(1.0, "", above=0)
    verbose: bool = option(False, "")
    window: Literal["povey", "sine"] = option("povey", "")
    sizes: tuple[int, ...] = option((1,), "")
    extra: tuple[Path, ...] = option((), "", repeated=True)
    inner: Inner = Inner()


def load(tmp_path, *contents, **overrides):
    confs = [tmp_path / f"{number}.conf" for number in range(len(contents))]
    for conf, content in zip(confs, contents, strict=True):
        conf.write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(Outer(), confs, overrides)


def test_later_confs_and_then_flags_win(tmp_path):
    first = "--rate=2\n--num_bins=40# comment\n--window=sine\n--extra=a,b\n--extra=c"
    options = load(tmp_path, first, "--RATE=3\n--verbose\n--sizes=4, 5", window="povey", jobs="2")
    assert options == Outer(3.0, True, "povey", (4, 5), (Path("a,b"), Path("c")), Inner(40, 2))
    assert from_record(Outer, to_record(options)) == options
    assert "jobs" not in to_record(options, result_only=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_confs_as_windows_saves_them(tmp_path, encoding):
    assert load(tmp_path, "--rate=2\r\n\r\n# é\r\n".encode(encoding)).rate == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"--num-bin=4", "unknown option --num-bin. Did you mean --num-bins"),
        (b"--num-bins=2", "--num-bins must be an integer at least 3, not '2'"),
        (b"--rate=nan", "--rate must be a number above 0"),
        (b"--rate=0,5", "--rate must be a number"),
        (b"--verbose=", "--verbose must be true or false"),
        (b"--window=hann", "--window must be one of povey, sine"),
        (b"rate=2", "expected --key=value"),
        (b"--config=x", "a conf file cannot name another"),
        (b"# caf\xe9", "the text is not utf-8"),
        (b"-\0-\0", "NUL bytes"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(UserError, match=f"0.conf:2: {message}"):
        load(tmp_path, b"--rate=2\n" + line)


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(UserError, match="longer than 16,000,000"):
        load(tmp_path, b"x" * 16_000_001)


def test_damaged_confs_load_or_are_refused_by_name(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        content = bytearray(b"--rate=2.5\n--sizes=1,2 # c\n--verbose=t\n--jobs=auto\n--extra=a\n")
        content[rng.integers(len(content))] = rng.integers(256)
        try:
            assert load(tmp_path, bytes(content)).rate > 0
        except UserError as error:
            assert "0.conf:" in str(error)
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    ("command", "kaldi", "ours"),
    [
        *(
            (command, "--acoustic-scale=0.125", {"lm_weight": 8})
            for command in ("decode", "export_model", "transcribe", "nbest", "rescore")
        ),
        ("nbest", "--acoustic-scale=auto", {}),
        ("train_mono", "--totgauss=70", {"num_gaussians": 70}),
        ("train_tri", "--totgauss=70", {"num_gaussians": 70}),
        ("train_mono", "--num-iters=3", {"num_passes": 3}),
        ("train_tri", "--num_iters=3", {"num_passes": 3}),
    ],
)
def test_kaldis_names_give_the_same_record(tmp_path, command, kaldi, ours):
    step = getattr(asrtrain, command)
    (conf := tmp_path / "a.conf").write_text(kaldi)
    parsed = parse_command_line(command, step, [*kaldi.split("="), *step.arguments])
    flags = {key: parsed[key] for key in parsed.keys() - {"log_level", "log_file", *step.arguments}}
    expected = to_record(resolve(step.defaults, [], ours))
    assert to_record(resolve(step.defaults, [], flags)) == expected
    assert to_record(resolve(step.defaults, [conf], {})) == expected
    assert not {"acoustic-scale", "totgauss", "num-iters"} & expected.keys()


def test_two_names_for_an_option_clash_only_in_one_place(tmp_path):
    defaults, conf = asrtrain.nbest.defaults, tmp_path / "a.conf"
    conf.write_text("--lm-weight=12")
    assert resolve(defaults, [conf], {"acoustic_scale": 0.25}).ranking.lm_weight == 4
    with pytest.raises(UserError, match="--acoustic-scale and --lm-weight set the same thing"):
        resolve(defaults, [], {"acoustic_scale": 0.1, "lm_weight": 10})
    conf.write_text("--lm-weight=12\n--acoustic-scale=0.1")
    with pytest.raises(UserError, match=r"a\.conf:2: --lm-weight and --acoustic-scale"):
        resolve(defaults, [conf], {})
    with pytest.raises(UserError, match=r"--acoustic-scale must be a number at least 0\.001 and"):
        resolve(defaults, [], {"acoustic_scale": 0})
