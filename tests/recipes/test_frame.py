"""Flags, stage control and RESULTS, on stages that take no time."""

import re
import shlex

import pytest

import asrtrain
from tests.compatibility.surface import OPTIONS, STEPS
from tests.conftest import ROOT
from tests.recipes.shell import run_recipe, run_script, systems

HEAD = f"""#!/usr/bin/env bash
recipe=. root={shlex.quote(str(ROOT))}
. "$root/utils/recipe.sh"
. "$root/utils/parse_options.sh"
start_recipe "$@"
"""
COUNTING = """
if stage 0 Zero; then echo 0; fi
if stage 1 One; then echo 1; fi
if stage 8 Eight with-realign; then echo 8; fi
if stage 9 Nine; then echo 9; fi
"""
SCORING = """
if stage 9 Score; then
  asrtrain score --details "$dnn/decode_test/scoring" "$data/test/text" "$dnn/decode_test/text"
  record_result last "$dnn/decode_test"
fi
"""


@pytest.fixture
def run(tmp_path):
    def run(body, *flags):
        (tmp_path / "run.sh").write_text(HEAD + body)
        return run_script("bash", "run.sh", *flags, cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    ("flags", "ran"),
    [
        ([], "0 1 9"),
        (["--stage", "1", "--stop-stage=8"], "1"),
        (["--stage=2", "--with-realign", "true"], "8 9"),
    ],
)
def test_flags_choose_the_stages(run, flags, ran):
    assert run(COUNTING, *flags).stdout.split() == ran.split()


def test_the_device_goes_to_every_command_that_has_one(run):
    body = f'command() {{ echo "$@"; }}\nfor name in {" ".join(STEPS)}; do asrtrain $name x; done'
    lines = run(body, "--device", "cuda:1").stdout.splitlines()
    flags = {name: "--device=cuda:1 " * ("device" in OPTIONS[name]) for name in STEPS}
    assert lines == [f"asrtrain {name} {flag}x" for name, flag in flags.items()]
    assert "--device must be" in run(body, "--device", "gpu").stderr


def test_no_audio_goes_to_every_command_that_embeds_any(run):
    body = f'command() {{ echo "$*"; }}; for name in {" ".join(STEPS)}; do asrtrain $name; done'
    lines = run(body, "--embed-audio", "false").stdout.splitlines()
    told = [line.split()[1] for line in lines if line.endswith(" --embed-audio=false")]
    assert told == [name for name in STEPS if "embed-audio" in OPTIONS[name]]


def test_a_network_named_chain_keeps_the_graph_of_the_gmm(run, tmp_path):
    (tmp_path / "chain.conf").touch()
    body = 'graph_of "$exp/chain"'
    assert run(body, "--with-chain=true").stdout.endswith("exp/chain/graph\n")
    assert run(body, "--dnn-config=chain.conf").stdout.endswith("exp/tri/graph\n")


def test_a_number_means_the_same_stage_in_every_recipe():
    lists = [run_recipe(name, "--list").stdout.splitlines() for name in ("demo", "an4", "custom")]
    assert [int(line[:2]) for line in lists[0]] == sorted(int(line[:2]) for line in lists[1])
    assert lists[0][3:] == lists[1][3:] == lists[2][3:] != []


def test_the_recipes_run_the_same_commands_from_stage_3():
    """Only the demo is run with every optional stage, so the others must not drift from it."""

    def shared_stages(name):
        script = (ROOT / "recipes" / name / "run.sh").read_text().replace("\\\n", "")
        script = script[script.index("if stage 3") : script.index("finish_recipe")]
        own = r'(?s)if \$with_trigram;.*?\n  fi|\$\{extra_text\S+|--title "[^"]*"'
        return re.sub(own, "", script).split()

    assert shared_stages("an4") == shared_stages("demo") == shared_stages("custom")
    assert "train-dnn" in shared_stages("demo")


def recipe_commands(name, *flags, cwd):
    """The asrtrain commands that a recipe would run, which are not run."""
    script = ROOT / "recipes" / name / "run.sh"
    body = 'command() { echo "$*"; }; . "$0" "$@"'
    done = run_script("bash", "-c", body, script, "--work-dir=work", *flags, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return [re.sub(r" --log-file \S+", "", line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("long", "flags", "speech"),
    [
        ([], [], "all"),
        (["all"], [], "segmented"),
        (["all", "test"], ["--test=."], "segmented"),
        (["all", "train"], [], "all"),  # as release 1.0.0 left them
        (["all", "test"], [], "all"),
    ],
)
def test_long_utterances_are_cut_unless_the_work_dir_has_used_them(tmp_path, long, flags, speech):
    for part in "all", "train", "cv", "test":
        (folder := tmp_path / "work/data" / part).mkdir(parents=True)
        (folder / "text").write_text("a one\n")
        (folder / "utt2dur").write_text(f"a {60.5 if part in long else 60}\n")
    lines = recipe_commands("custom", "--corpus=.", "--stop-stage=0", *flags, cwd=tmp_path)
    assert any("segment-data" in line for line in lines) == (speech == "segmented")
    assert next(line for line in lines if "split-data" in line).split()[2] == f"work/data/{speech}"


def test_a_failure_within_a_function_stops_the_recipe_and_shows_the_log(run, tmp_path):
    body = "work() { asrtrain score absent absent; echo on; }\nif stage 3 Work; then work; fi"
    done = run(body + COUNTING)
    assert (done.returncode, done.stdout) == (1, "")
    ending = done.stderr.partition("Stage 3 failed")[2]
    assert "work/exp/log/stage3.log" in ending and "ERROR" in ending
    assert "absent" in (tmp_path / "work/exp/log/stage3.log").read_text()


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("demo", ["--stage", "two"], "--stage must be"),
        ("demo", ["--stage", "3", "--stop-stage", "2"], "is after"),
        ("demo", ["--stage", "50"], "No stage runs"),
        ("demo", ["--nj", "0"], "--nj must be"),
        ("demo", ["--dnn-config", "absent.conf"], "--dnn-config: there is no"),
        ("demo", ["--dnn-config", ROOT / "conf/tri.conf"], "exp/tri, which has another use"),
        ("demo", ["--work-dir", ""], "--work-dir is empty"),
        ("demo", ["stray"], "Unexpected argument"),
        ("custom", [], "--corpus PATH"),
        ("custom", ["--corpus", ".", "--lm", "absent"], "--lm: there is no absent"),
        ("custom", ["--extra-text", ".", "--extra-text", "a b"], "--extra-text: there is no a b"),
    ],
)
def test_mistakes_are_named_at_once(name, flags, message, tmp_path):
    done = run_recipe(name, "--work-dir", "work", *flags, cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr


def test_results_has_one_current_line_for_each_system(run, tmp_path):
    work = tmp_path / "my [wörk]"

    def record(place, name, errors=1):
        folder = work / "exp" / name
        (folder / "decode_test/scoring").mkdir(parents=True, exist_ok=True)
        (folder / "decode_test/scoring/wer").write_text(f"%WER 1.00 [ {errors} / 9 ]\n%SER\n")
        (folder / "graph").write_text(name)
        words = [place, f"{folder}/decode_test", f"{folder}/graph"]
        assert run(f"record_result {shlex.join(words)}", "--work-dir", work).returncode == 0
        return [system.split("/")[1] for system in systems(work)]

    record("last", "dnn")
    assert record("last", "my dnn") == ["dnn", "my dnn"]
    assert record("first", "tri") == ["tri", "dnn", "my dnn"]
    assert record("last", "dnn", errors=2) == ["tri", "my dnn", "dnn"]
    assert (work / "RESULTS").read_text().endswith("%WER 1.00 [ 2 / 9 ] exp/dnn/decode_test\n")

    (work / "exp/my dnn/graph").write_text("another")
    assert "out of date" in run("false", "--work-dir", work).stderr
    assert systems(work) == ["exp/tri/decode_test", "exp/dnn/decode_test"]


@pytest.fixture
def scored(run, tmp_path):
    """A work dir with a line in RESULTS."""
    for folder in "data/test", "exp/dnn/decode_test":
        (tmp_path / "work" / folder).mkdir(parents=True)
        (tmp_path / "work" / folder / "text").write_text("a one two\n")
    assert run(SCORING).returncode == 0
    return tmp_path / "work"


@pytest.mark.parametrize(
    "changed", ["exp/dnn/model.safetensors", "data/test/text", "exp/dnn/decode_test/.result.json"]
)
def test_a_line_goes_when_its_model_test_set_or_record_changes(run, scored, changed):
    (scored / changed).write_text("changed")
    done = run("")
    assert done.returncode == 0 and "out of date" in done.stderr and systems(scored) == []


def test_a_line_of_release_1_0_0_stays_while_its_checksums_hold(run, scored):
    (scored / "exp/dnn/decode_test/.result.json").unlink()
    (scored / "exp/dnn/decode_test/.scored_from").write_text(
        "222399886 10\tdata/test/text\nmissing\texp/dnn/final.mdl\n"
    )
    assert run("").stderr == "" and systems(scored) == ["exp/dnn/decode_test"]
    (scored / "data/test/text").write_text("a one too\n")
    assert "out of date" in run("").stderr and systems(scored) == []
    assert "out of date" not in run(SCORING).stderr and systems(scored) == ["exp/dnn/decode_test"]


def test_a_test_utterance_without_a_hypothesis_keeps_the_form_of_results(run, tmp_path):
    texts = {"data/test": "a one two\nbroken three four\n", "exp/dnn/decode_test": "a one two\n"}
    for folder, text in texts.items():
        (tmp_path / "work" / folder).mkdir(parents=True)
        (tmp_path / "work" / folder / "text").write_text(text)
    done = run(SCORING + "finish_recipe End")
    line = "%WER 50.00 [ 2 / 4, 0 ins, 2 del, 0 sub ] exp/dnn/decode_test\n"
    assert (tmp_path / "work/RESULTS").read_text() == line and line in done.stdout


def test_a_late_start_without_a_score_says_so(run):
    assert (
        "No system has a current score" in run(COUNTING + "finish_recipe End", "--stage=9").stderr
    )


@pytest.mark.parametrize(("ctc_heard", "best"), [("one two", "ctc"), ("one", "dnn")])
def test_the_final_system_is_the_best_on_held_out_speech(run, tmp_path, ctc_heard, best):
    texts = {
        "data/cv/text": "one two",
        "data/test/text": "red sky",
        "exp/dnn/decode_cv/text_tuned": "one too",
        "exp/dnn/decode_test/text": "red sly",
        "exp/ctc/decode_cv/text_tuned": ctc_heard,
        "exp/ctc/decode_test/text": "bed",
    }
    for name, words in texts.items():
        (tmp_path / "work" / name).parent.mkdir(parents=True)
        (tmp_path / "work" / name).write_text(f"a {words}\n")
    ctc = SCORING.replace("$dnn", "$exp/ctc").replace("last", "last" if best == "dnn" else "first")
    done = run(SCORING + ctc + "finish_recipe End", "--with-ctc=true", "--stop-stage=11")
    assert systems(tmp_path / "work")[-1] == f"exp/{best}/decode_test"
    cer = {"ctc": "%CER 66.67 [ 4 / 6", "dnn": "%CER 16.67 [ 1 / 6"}[best]
    assert f"exp/{best}/decode_test\n{cer}" in done.stdout


def test_unseen_words_are_counted_and_the_flag_is_named(run, tmp_path):
    work = tmp_path / "work"
    texts = {
        "data/train": "one two ten",
        "data/cv": "one tent",
        "data/test": "one net two ten",
        "exp/dnn/decode_test": "one two",
    }
    for folder, words in texts.items():
        (work / folder).mkdir(parents=True)
        (work / folder / "text").write_text(f"a {words}\n")
    asrtrain.prepare_lang([work / "data/train", work / "data/cv"], work / "data/lang")
    for name in ("cv", "test"):
        asrtrain.train_lm(work / "data/train", work / f"data/lm/{name}.arpa")
    printed = run(SCORING + "finish_recipe End").stdout
    assert "OOV rate 25.00%" in printed and "--open-vocabulary true: 50% of the held" in printed
    printed = run(SCORING + "finish_recipe End", "--open-vocabulary=true").stdout
    assert "OOV rate 25.00%" in printed and "--open-vocabulary" not in printed
