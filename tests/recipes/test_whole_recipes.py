"""Recipes from audio to WER. CI also runs the demo, from a wheel."""

import re
import shutil

import pytest

import asrtrain
from asrtrain.corpus.data_dir import read_transcripts
from asrtrain.lm.arpa import read_arpa
from tests.conftest import ROOT
from tests.recipes.shell import run_recipe, run_script, systems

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
    given = {path.name for path in tmp_path.iterdir()}
    done = run_recipe(
        "custom",
        *("--corpus", recordings.name, "--work-dir=où ça", "--dnn-config", "très petit.conf"),
        *("--extra-text", "more text", "--vocabulary", "more words", "--with-realign", "true"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr

    work = tmp_path / "où ça"
    assert {path.name for path in tmp_path.iterdir()} == given | {work.name}
    assert systems(work) == ["exp/très petit/decode_test", "exp/très petit_realigned/decode_test"]
    final = (work / "RESULTS").read_text().splitlines()[-1]
    assert final in done.stdout and float(final.split()[1]) < 50
    assert "petit_realigned" in (work / "report.html").read_text()
    parts = [work / "data" / part / "spk2utt" for part in ("train", "cv", "test")]
    speakers = [speaker for part in parts for speaker in read_transcripts(part)]
    assert len(speakers) == len(set(speakers)) == 12

    cv_lm, test_lm = (read_arpa(work / f"data/lm/{name}.arpa") for name in ("cv", "test"))
    assert {"moose", "sheen"} <= set(cv_lm.vocabulary) & set(test_lm.vocabulary)
    for sentence in read_transcripts(work / "data/cv/text").values():
        assert sum(cv_lm.log_probs(sentence)) < sum(test_lm.log_probs(sentence))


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
    assert (tmp_path / "work/exp/dnn/nbest_test/text").read_text()
