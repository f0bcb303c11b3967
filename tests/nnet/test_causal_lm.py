import random

import pytest
import torch

import asrtrain
from asrtrain.model.rescoring import lm_files
from asrtrain.nnet.causal_lm import CausalLm
from tests.features.tiny_encoders import publish
from tests.nnet.tiny_lm import publish_lm


def imported(tmp_path, *arguments):
    network, tokeniser = publish_lm(tmp_path / "published", *arguments)
    assert "licence mit" in asrtrain.import_lm(tmp_path / "published", tmp_path / "lm")
    return CausalLm.load(tmp_path / "lm", "cpu"), network, tokeniser


def cost_alone(network, tokeniser, text):
    tokens = [tokeniser.eos_token_id, *tokeniser.encode(text)]
    with torch.inference_mode():
        log_probs = network(torch.tensor([tokens])).logits[0].log_softmax(1)
    ends = [tokeniser.eos_token_id, *tokeniser.encode(".?!")]
    within = log_probs[range(len(tokens) - 1), tokens[1:]].sum()
    return -float(within + log_probs[-1, ends].logsumexp(0))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_tree_gives_each_sentence_the_cost_that_it_has_alone(tmp_path, kind):
    lm, network, tokeniser = imported(tmp_path, kind)
    rng = random.Random(0)
    sentences = [rng.choices(["A", "AN", "ANT", "ÉTÉ"], k=rng.randrange(7)) for _ in range(150)]
    expected = [cost_alone(network, tokeniser, lm.as_text(words)) for words in sentences]
    assert lm.costs(sentences) == pytest.approx(expected, abs=1e-3)


def test_a_sentence_longer_than_the_network_takes_is_scored_in_pieces(tmp_path):
    lm, network, tokeniser = imported(tmp_path, "gpt2", 8)
    expected = sum(cost_alone(network, tokeniser, text) for text in ("abcdefg", "hij"))
    assert lm.token_costs([tokeniser.encode("abcdefghij")]) == pytest.approx([expected], abs=1e-3)


def test_tags_are_left_out_and_a_sentence_begins_with_a_capital(tmp_path):
    text = imported(tmp_path)[0].as_text(["[noise]", "ONE", "<unk>", "你", "好"])
    assert text == "One你好"


def test_other_kinds_of_model_are_refused(tmp_path):
    publish("whisper", tmp_path / "whisper")
    publish_lm(tmp_path / "bert", "bert")
    for name in "whisper", "bert":
        with pytest.raises(asrtrain.UserError, match="not a causal language model"):
            asrtrain.import_lm(tmp_path / name, tmp_path / "lm")
    assert not (tmp_path / "lm").exists()


def test_the_common_words_are_the_whole_ones_in_the_tokenisers_order(tmp_path):
    imported(tmp_path, "gpt2", 64, ["Ġthe", "ing", "Ġof", "Ġ1987", "ĠThe", "ĠParis", "ĠcafÃ©"])
    assert (tmp_path / "lm/common_words.txt").read_text().split() == ["the", "paris", "café"]


@pytest.mark.parametrize("kind", ["gpt2", "llama"])  # with tied embeddings, and without
def test_adapting_lowers_the_cost_that_rescoring_takes(tmp_path, kind):
    lm, *_ = imported(tmp_path, kind)
    (tmp_path / "train").write_text("ONE TWO\nTWO ONE ONE\n" * 20 + "ONE " * 40)
    (tmp_path / "cv").write_text("TWO TWO\nONE\n")
    held_out = [["TWO", "TWO"], ["ONE"]]
    paths = (tmp_path / name for name in ("lm", "train", "cv", "adapted"))
    before, after = asrtrain.adapt_lm(*paths, learning_rate=0.02, minibatch_size=32).history
    costs = CausalLm.load(tmp_path / "adapted", "cpu").costs(held_out)
    tokens = len("Two two.One.")
    assert before["valid"]["loss"] == pytest.approx(lm.costs(held_out).sum() / tokens, abs=1e-3)
    assert after["valid"]["loss"] == pytest.approx(costs.sum() / tokens, abs=0.02)
    assert after["valid"]["loss"] < before["valid"]["loss"] - 1
    files = [lm_files(tmp_path / name) for name in ("lm", "adapted")]
    assert [path.name for path in files[0]] == [path.name for path in files[1]]
    modes = {path.stat().st_mode for path in [*files[0], *files[1]]}
    assert modes == {(tmp_path / "train").stat().st_mode}
