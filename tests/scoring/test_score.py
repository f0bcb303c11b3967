import random

import kaldialign
import numpy as np
import pytest

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.scoring.details import read_details
from asrtrain.scoring.errors import ErrorCounts, align, count_errors, interval


def texts(folder, **contents):
    for name, content in contents.items():
        (folder / name).write_text(content)
    return [folder / name for name in contents]


def random_text(generator, keys):
    lines = ([key, *generator.choices("abcd", k=generator.randrange(9))] for key in keys)
    return "".join(" ".join(line) + "\n" for line in lines)


@pytest.mark.parametrize(("mode", "missing"), [("strict", 0), ("all", 7), ("present", 7)])
def test_the_lines_are_compute_wers(tmp_path, kaldi, mode, missing):
    generator = random.Random(mode)
    keys = [f"u{n}" for n in range(1500)]
    ref, hyp = texts(
        tmp_path,
        ref=random_text(generator, keys),
        hyp=random_text(generator, [*keys[missing:], "x"]),
    )
    expected = kaldi(f"compute-wer --text --mode={mode} ark:ref ark:hyp", cwd=tmp_path)
    assert f"{asrtrain.score(ref, hyp, mode=mode)}\n" == expected


def test_a_tie_is_rounded_as_in_kaldi(tmp_path, kaldi):
    ref, hyp = texts(
        tmp_path,
        ref="".join(f"u{n} {'a ' * 20}\n" for n in range(1000)),
        hyp="".join(f"u{n} {'a ' * (20 if n else 19)}\n" for n in range(1000)),
    )
    assert f"{asrtrain.score(ref, hyp)}\n" == kaldi("compute-wer ark:ref ark:hyp", cwd=tmp_path)


def test_only_the_three_lines_go_to_standard_output(tmp_path, cli):
    done = cli("score", *texts(tmp_path, ref="a x y z\nb x\n", hyp="a x q z z\n"))
    assert done.stdout.splitlines() == [
        "%WER 75.00 [ 3 / 4, 1 ins, 1 del, 1 sub ] [PARTIAL]",
        "%SER 100.00 [ 2 / 2 ]",
        "Scored 2 sentences, 1 not present in hyp.",
    ]
    assert "count as deletions" in done.stderr
    assert "95% intervals" in done.stderr


@pytest.mark.parametrize("form", ["ark:{}", "ark,t:{}", "ark,p:cat {} |"])
def test_rspecifiers_score_as_files_do(tmp_path, form):
    files = texts(tmp_path, ref="a x é z\r\nb x\nc\n", hyp="c y\nb\na x q z z")
    tables = [form.format(path) for path in files]
    assert asrtrain.score(*tables).utterances == asrtrain.score(*files).utterances


def test_a_text_may_come_from_standard_input_once(tmp_path, cli):
    a, b = texts(tmp_path, a="u x y\n", b="u x z\n")
    assert "B %WER 50.00" in cli("compare", "ark:-", a, b, input="u x y\n").stdout
    with pytest.raises(UserError, match="Only one text"):
        asrtrain.score("-", "ark,p:-")


def test_speakers_are_found_beside_an_archive(tmp_path):
    ref, _ = texts(tmp_path, ref="u x\n", utt2spk="u anna\n")
    asrtrain.score(f"ark:{ref}", f"ark:cat {ref} |", details=tmp_path / "details")
    assert list(read_details(tmp_path / "details")["speakers"]) == ["anna"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo u x; false", "failed with status 1"),
        ("echo u x; echo u y", "two different lines for u"),
        (r"printf 'u \0B\4'", "key u: expected a line of words"),
        (r"printf 'u \351\n'", "key u: the text is not UTF-8"),
    ],
)
def test_bad_piped_hypotheses_are_refused(command, message):
    with pytest.raises(UserError, match=message):
        asrtrain.score("ark:echo u x |", f"ark:{command} |")


def test_scoring_is_literal_unless_asked(tmp_path, caplog):
    files = texts(tmp_path, ref="a DON'T GO <unk>\n", hyp="a Don’t go, <unk>\n")
    assert asrtrain.score(*files).counts == ErrorCounts(3, substitutions=2)
    assert "--normalise" in caplog.text
    assert asrtrain.score(*files, normalise=True).rate == 0


def test_characters_leave_out_spaces_and_keep_tags_whole(tmp_path):
    files = texts(tmp_path, ref="a 你好 世界 <unk>\n", hyp="a 你好世 <unk>\n")
    result = asrtrain.score(*files, unit="character")
    assert str(result).startswith("%CER 20.00 [ 1 / 5, 0 ins, 1 del, 0 sub ]")


@pytest.mark.parametrize(
    ("ref", "hyp", "options", "message"),
    [
        ("a x\nb y\n", "a x\n", {"mode": "strict"}, r"no hypothesis for 1 .*\(b\)"),
        ("a x\n", "b x\n", {"mode": "present"}, "ids match"),
        ("a x\n", "a x\na y\n", {}, "hyp:2: duplicate id a"),
        ("a\n", "a x\n", {}, "ref has no words"),
        ("a " + "x " * 200_001, "a x\n", {}, "Score it in parts"),
    ],
    ids=["strict", "disjoint", "duplicate", "empty", "long"],
)
def test_what_cannot_be_scored_is_named(tmp_path, ref, hyp, options, message):
    with pytest.raises(UserError, match=message):
        asrtrain.score(*texts(tmp_path, ref=ref, hyp=hyp), **options)


def test_details(tmp_path):
    _, hyp, _ = texts(
        tmp_path,
        text="a1 one two three\na2 two\nb1 four\nb2\n",
        hyp="a1 one too\na2 too\nb1 four\nb2 oh\n",
        utt2spk="a1 a\na2 a\nb1 b\nb2 b\n",
    )
    result = asrtrain.score(tmp_path, hyp, details=tmp_path / "out")
    details = read_details(tmp_path / "out")
    assert (tmp_path / "out/wer").read_text() == f"{result}\n"
    assert (details["totals"]["errors"], details["totals"]["rate"]) == (4, 0.8)
    assert [(s, c["rate"]) for s, c in details["speakers"].items()] == [("b", 1), ("a", 0.75)]
    assert details["utterances"]["b2"]["alignment"] == [["", "oh"]]
    assert sum(each["count"] for each in details["confusions"]) == 4
    assert "  ref two\n  hyp too\n      S\n" in (tmp_path / "out/per_utterance.txt").read_text()


def test_empty_sides():
    assert count_errors([], ["a"]) == ErrorCounts(0, insertions=1)
    assert count_errors(["a"], []) == ErrorCounts(1, deletions=1)
    assert count_errors([], []).rate == 0


def test_the_interval_is_that_of_a_plain_bootstrap():
    generator = np.random.default_rng(0)
    words = generator.integers(1, 20, 300)
    errors = generator.binomial(words, 0.2)
    draws = generator.integers(300, size=(5000, 300))
    expected = np.percentile(errors[draws].sum(1) / words[draws].sum(1), [2.5, 97.5])
    assert interval(errors, words, 1) == pytest.approx(expected, abs=1.5e-3)
    assert interval(errors, words, 1) == interval(errors, words, 1)


def test_pairing_finds_a_difference_that_the_two_intervals_hide(tmp_path):
    def system(errors):
        return "".join(f"u{n} {'x ' * (10 - count)}\n" for n, count in enumerate(errors))

    errors = [n % 9 for n in range(90)]
    worse = [count + (n < 12) for n, count in enumerate(errors)]
    ref, a, b = texts(tmp_path, ref=system([0] * 90), a=system(errors), b=system(worse))
    result = asrtrain.compare(ref, a, b)
    assert result.a.interval[1] > result.b.interval[0]
    assert result.difference == pytest.approx(12 / 900)
    assert (result.winner, asrtrain.compare(ref, b, a).winner) == ("A", "B")
    assert "Neither" in str(asrtrain.compare(ref, a, a))


def test_present_mode_compares_what_both_systems_decoded(tmp_path):
    files = texts(tmp_path, ref="a x\nb x\nc x\n", a="a x\nb y\n", b="b x\nc y\n")
    result = asrtrain.compare(*files, mode="present")
    assert (result.a.rate, result.b.rate) == (1, 0)


@pytest.mark.parametrize("sizes", [(0, 3), (3, 0), (1, 1), (64, 65), (129, 40), (700, 800)])
def test_long_lines_are_aligned_as_kaldi_aligns_them(monkeypatch, sizes):
    generator = random.Random(str(sizes))
    monkeypatch.setattr("asrtrain.scoring.long_alignment._EDGES_KEPT", 3)
    for letters in ("a", "ab", "abcd", "abcdefghijklmnop"):
        ref, hyp = (generator.choices(letters, k=size) for size in sizes)
        for hypothesis in (hyp, ref[70:] + hyp[:9], hyp[:99] + ref):
            expected = kaldialign.align(ref, hypothesis, ""), count_errors(ref, hypothesis)
            with monkeypatch.context() as patch:
                patch.setattr("asrtrain.scoring.errors._LONG_CELLS", 0)
                assert (align(ref, hypothesis), count_errors(ref, hypothesis)) == expected
