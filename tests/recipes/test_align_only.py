import numpy as np
import pytest
from praatio import textgrid

import asrtrain
from tests.recipes.shell import run_recipe


@pytest.mark.slow
def test_only_text_grids_and_a_model_that_aligns(synthetic, tmp_path):
    source, corpus, work = synthetic / "train", tmp_path / "corpus", tmp_path / "my work"
    corpus.mkdir()
    said = dict(line.split(" ", 1) for line in (source / "text").read_text().splitlines()[:60])
    for key, words in said.items():
        (corpus / f"{key}.wav").symlink_to(source / f"wav/{key}.wav")
        (corpus / f"{key}_orth.txt").write_text(words)
    (conf := tmp_path / "import.conf").write_text("--max-dropped=0\n--transcript-ending=_orth.txt")
    flags = ["--corpus", corpus, "--lexicon", synthetic / "lexicon.txt", "--import-config", conf]
    done = run_recipe("custom", "--align-only", "true", *flags, "--work-dir", work, "--nj", 1)
    assert done.returncode == 0, done.stderr
    assert not list(work.rglob("HCLG.fst")) and not (work / "data/test").exists()
    truth = [line.split() for line in (source / "phones.ctm").read_text().splitlines()]
    errors = []
    for key in said:
        grid = textgrid.openTextgrid(str(work / f"aligned/{key}.TextGrid"), False)
        starts = [float(row[2]) for row in truth if row[0] == key and row[4] != "SIL"]
        found = grid.getTier("phones").entries
        errors += [phone.start - start for phone, start in zip(found, starts, strict=True)]
    assert np.median(np.abs(errors)) < 0.02
    with pytest.raises(asrtrain.UserError, match="can only align"):
        asrtrain.Recogniser(work / "model")


def test_a_model_that_transcribes_is_not_replaced(tmp_path):
    (tmp_path / "model/graph").mkdir(parents=True)
    flags = ["--align-only", "true", "--corpus", tmp_path, "--work-dir", tmp_path]
    assert "Name a new --work-dir" in run_recipe("custom", *flags).stderr
    assert "--test does not go with" in run_recipe("custom", *flags, "--test", tmp_path).stderr
