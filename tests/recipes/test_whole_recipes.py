"""Recipes from audio to WER. CI also runs the demo, from a wheel."""

import re
import shutil

import pytest

import asrtrain
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.lm.arpa import read_arpa
from asrtrain.training.status import read_status
from tests.conftest import ROOT
from tests.features.tiny_encoders import publish
from tests.nnet.tiny_lm import publish_lm
from tests.recipes.shell import error_rates, run_recipe, run_script, systems

pytestmark = pytest.mark.slow

TINY_NETWORK = """
--network=tdnn
--layers=2
--width=64
--minibatch-size=384
--warmup-steps=10
--average-decay=none
--max-epochs=3
"""

TWO_LAYERS = "--layers=2\n--width=128\n"
SMALL_CONFS = {
    "mono": "--num-passes=8",
    "tri": "--num-passes=4",
    "pretrain": TWO_LAYERS + "--norm-vars=true\n--max-epochs=1\n--minibatch-size=256",
    "dnn": (ROOT / "conf/dnn_pretrained.conf").read_text() + TWO_LAYERS + "--max-epochs=3",
    "ctc": "--max-epochs=10\n--minibatch-size=512\n--warmup-steps=20\n--precision=float32",
    "chain": "--max-epochs=3\n--minibatch-size=512\n--warmup-steps=20\n--average-decay=none",
    "rnnlm": "--width=32\n--max-epochs=2",
}


def transcribed_error_rate(cli, work):
    """The WER in percent of the model folder, which hears each test file on its own."""
    entries = (line.split(" ", 1) for line in (work / "data/test/wav.scp").read_text().splitlines())
    keys = {path: key for key, path in entries}
    done = cli("transcribe", work / "model", *keys)
    assert done.returncode == 0, done.stderr
    heard = (line.split("\t") for line in done.stdout.splitlines())
    (work / "heard").write_text("".join(f"{keys[path]} {words}\n" for path, words in heard))
    score = asrtrain.score(work / "data/test/text", work / "heard")
    assert not score.missing
    return 100 * score.rate


def test_accuracy_on_real_speech(shared, cli, tmp_path):
    """Expect about 5% from decode and from transcribe. Seeds differ by about half a point."""
    flags = ["--corpus", shared / "corpora/an4", "--dnn-config", ROOT / "conf/dnn_fast.conf"]
    done = run_recipe("an4", *flags, "--with-trigram", "true", "--work-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    rates = error_rates(tmp_path)
    assert list(rates) == ["exp/dnn_fast/decode_test_trigram", "exp/dnn_fast/decode_test"]
    assert max(rates.values()) < 6.5, rates
    assert transcribed_error_rate(cli, tmp_path) < 8.5


def test_every_optional_stage_on_the_demo(cli, tmp_path):
    work = tmp_path / "my work"
    options = ("gmm-decode", "pretrain", "realign", "ctc", "chain", "rnnlm")
    flags = ["--work-dir", work, *(f"--with-{name}=true" for name in options)]
    publish_lm(tmp_path / "gpt2")
    flags += ["--rescore-lm", tmp_path / "gpt2"]
    for name, content in SMALL_CONFS.items():
        (tmp_path / f"{name}.conf").write_text(content)
        flags += [f"--{name}-config", tmp_path / f"{name}.conf"]
    done = run_recipe("demo", *flags)
    assert done.returncode == 0, done.stderr

    limits = {"ctc": 20, "tri": 5, "dnn": 5, "dnn_realigned": 5, "rnnlm": 5, "rescored": 5}
    limits["chain"] = 10
    rates = error_rates(work)
    assert rates.keys() == {f"exp/{name}/decode_test" for name in limits}
    assert all(rates[f"exp/{name}/decode_test"] < limit for name, limit in limits.items()), rates
    report = (work / "report.html").read_text()
    assert all(f"{rate:.2f}" in report for rate in rates.values())
    assert transcribed_error_rate(cli, work) < 5

    def held_out_rate(name):
        tuned = "text" if name in ("rnnlm", "rescored") else "text_tuned"
        return asrtrain.score(work / "data/cv/text", work / "exp" / name / "decode_cv" / tuned).rate

    assert held_out_rate(list(rates)[-1].split("/")[1]) == min(map(held_out_rate, limits))

    # A WER near zero would hide a stage that learned nothing.
    losses = [float(loss) for loss in re.findall(r"Layer \d\..*valid loss (\S+)", done.stdout)]
    assert len(losses) == 2 and losses[0] < 120 and losses[1] < 55  # untrained: 444 and 112
    assert "exp/pretrain" in (work / "exp/log/stage7.log").read_text()
    assert float(re.search(r"recurrent ([\d.]+)", done.stdout)[1]) < 24.5  # the flat LM has 25


@pytest.fixture
def recordings(synthetic, tmp_path):
    """A folder as a user has it: twelve speakers, with a transcript beside each file."""
    folder = tmp_path / "mes données"
    for key, words in list(read_transcripts(synthetic / "train/text").items())[:84]:
        speaker, take = key.split("-")
        (folder / speaker).mkdir(parents=True, exist_ok=True)
        shutil.copy(synthetic / f"train/wav/{key}.wav", folder / speaker / f"prise {take}.wav")
        (folder / speaker / f"prise {take}.txt").write_text(f"{' '.join(words).capitalize()}.\n")
    return folder


def test_custom_recipe_on_a_folder(recordings, tmp_path):
    (tmp_path / "très petit.conf").write_text(TINY_NETWORK)
    (tmp_path / "more text").write_text("Go, Moose!\n")
    (tmp_path / "more words").write_text("sheen\n")
    (tmp_path / "ctc.conf").write_text("--max-epochs=1")
    given = {path.name for path in tmp_path.iterdir()}
    done = run_recipe(
        "custom",
        *("--corpus", recordings.name, "--work-dir=où ça", "--dnn-config", "très petit.conf"),
        *("--extra-text", "more text", "--vocabulary", "more words", "--open-vocabulary=true"),
        *("--ctc-config", "ctc.conf"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr

    work = tmp_path / "où ça"
    assert {path.name for path in tmp_path.iterdir()} == given | {work.name}
    assert systems(work) == ["exp/ctc/decode_test", "exp/très petit/decode_test"]
    final = (work / "RESULTS").read_text().splitlines()[-1]
    assert final in done.stdout and float(final.split()[1]) < 50
    assert "<piece>" in (work / "model/graph/words.txt").read_text()
    assert "très petit" in (work / "report.html").read_text()
    parts = [work / "data" / part / "spk2utt" for part in ("train", "cv", "test")]
    speakers = [speaker for part in parts for speaker in read_transcripts(part)]
    assert len(speakers) == len(set(speakers)) == 12

    cv_lm, test_lm = (read_arpa(work / f"data/lm/{name}.arpa") for name in ("cv", "test"))
    assert {"moose", "sheen"} <= set(cv_lm.vocabulary) & set(test_lm.vocabulary)
    for sentence in read_transcripts(work / "data/cv/text").values():
        assert sum(cv_lm.log_probs(sentence)) < sum(test_lm.log_probs(sentence))


def test_an_encoders_model_and_its_improvement_from_the_folder_alone(recordings, cli, tmp_path):
    publish("whisper", tmp_path / "whisper")
    (tmp_path / "tiny.conf").write_text(TINY_NETWORK + "--subsampling=1\n--max-epochs=25")
    (more := tmp_path / "more").mkdir()
    for speaker in sorted(recordings.iterdir())[7:]:
        for text in speaker.glob("*.txt"):
            text.write_text(text.read_text().upper())
        speaker.rename(more / speaker.name)
    for text in more.glob("*/prise 1.txt"):
        text.write_text(text.read_text() + " ЖУК")
    (tmp_path / "few words").write_text("go moon\nzero one two\n")
    asrtrain.train_lm(tmp_path / "few words", tmp_path / "lm")
    flags = ["--encoder", "whisper", "--encoder-layer=1", "--dnn-config", "tiny.conf", "--lm=lm"]
    done = run_recipe("custom", "--corpus", recordings, *flags, "--work-dir=old", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert systems(tmp_path / "old") == ["exp/encoder_tiny/decode_test"]

    (tmp_path / "old/model").rename(tmp_path / "model")
    for folder in ("old", "whisper"):
        shutil.rmtree(tmp_path / folder)
    done = run_recipe("custom", "--init", "model", "--corpus", more, "--work-dir=new", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "No pronunciation for 1 word: жук" in done.stderr
    old, new = error_rates(tmp_path / "new").values()
    assert new < old
    assert transcribed_error_rate(cli, tmp_path / "new") < old


def test_a_chain_model_is_improved_as_a_chain_model(recordings, tmp_path):
    (tmp_path / "tiny.conf").write_text(TINY_NETWORK)
    flags = ["--dnn-config=tiny.conf", "--chain-config=tiny.conf", "--with-chain=true"]
    done = run_recipe("custom", "--corpus", recordings, *flags, "--work-dir=old", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    old, chain = tmp_path / "old", tmp_path / "old/exp/chain"
    parts = old / "data/lang", old / "data/lm/test.arpa", old / "data/train"
    asrtrain.export_model(chain, chain / "graph", *parts, tmp_path / "model")

    flags = ["--init=model", "--corpus", recordings, "--work-dir=new"]
    done = run_recipe("custom", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "new/model/network/chain.json").exists()
    before, after = (read_status(exp)["history"] for exp in (chain, tmp_path / "new/exp/dnn"))
    assert after[0]["valid"]["loss"] < before[0]["valid"]["loss"] / 2, "it goes on from the model"
    assert after[-1]["train"]["loss"] < after[1]["train"]["loss"]


def test_a_wrong_encoder_stops_the_recipe_before_any_training(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    done = run_recipe("demo", "--encoder", tmp_path, "--work-dir", tmp_path / "work")
    assert done.returncode == 1 and "not a speech encoder" in done.stderr
    assert "Stage 2" not in done.stderr


def test_the_examples_of_the_page_on_writing_a_recipe(synthetic, recordings, tmp_path):
    page = (ROOT / "docs/recipes.md").read_text()
    script, flag, stage = re.findall(r"(?s)```bash\n(.*?)```", page)
    asrtrain.init("custom", tmp_path / "my recipe")
    (tmp_path / "my recipe/mono.sh").write_text(script)
    inputs = [recordings, synthetic / "lexicon.txt", synthetic / "lm.arpa"]
    done = run_script("bash", "my recipe/mono.sh", *inputs, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"%WER (\S+)", done.stdout)[1]) < 30

    run_sh = tmp_path / "my recipe/run.sh"
    edited = run_sh.read_text().replace("\ncorpus=", f"\n{flag}corpus=")
    run_sh.write_text(edited.replace("\nfinish_recipe", f"\n{stage}finish_recipe"))
    (tmp_path / "work/exp/dnn").symlink_to("mono")
    flags = ["--work-dir", "work", "--stage", "13", "--with-nbest", "true"]
    assert run_script(run_sh, *flags, cwd=tmp_path).returncode == 0
    lists = read_transcripts(tmp_path / "work/exp/dnn/nbest_test/text")
    best = read_transcripts(tmp_path / "work/exp/dnn/decode_test/text")
    assert {key: lists[f"{key}-1"] for key in best} == best != {}
