"""The task of adapting a pretrained causal language model to the user's text."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from asrtrain.base.files import copy_file
from asrtrain.base.outputs import MODEL_FILE, fingerprint
from asrtrain.lang.texts import Spelling
from asrtrain.model.rescoring import lm_files
from asrtrain.nnet.causal_lm import CausalLm
from asrtrain.nnet.hub import save_network
from asrtrain.tasks.options import AdaptationOptions
from asrtrain.tasks.rnnlm.task import check_no_overlap, describe_perplexity, perplexities
from asrtrain.tasks.text_batches import BOUNDARY_ID, TokenBatches, TokenText
from asrtrain.training.task import Batch, LossStats, Task


def adaptation_task(
    folder: Path, texts: Sequence[Path], cv: Path | None, options: AdaptationOptions
) -> Task:
    files, sources = lm_files(folder), [*texts, *([cv] if cv else [])]
    spelling = Spelling.of(sources)
    spelling.check_has_words(*sources)
    if cv:
        check_no_overlap(texts, cv)
    lm = CausalLm.load(folder, "cpu")
    # A small text would teach them only that the words it lacks are rare.
    lm.network.get_input_embeddings().requires_grad_(False)
    lm.network.get_output_embeddings().requires_grad_(False)

    def tokens(sources: Sequence[Path]) -> TokenText:
        sentences = (words for source in sources for words in spelling.sentences(source))
        return TokenText([1 + i for i in lm.tokens(words)] for words in sentences)  # 0 is taken

    train, valid = tokens(texts), tokens([cv]) if cv else None
    batches = partial(TokenBatches, minibatch_size=options.minibatch_size, longest=lm.longest)
    return Task(
        lm.network,
        partial(_loss, lm),
        batches(train, seed=options.training.seed),
        batches(valid) if valid else None,
        partial(_export, lm.network, files),
        inputs={
            "the pretrained model": fingerprint(*files),
            "the training text": train.fingerprint,
            "the held-out text": valid.fingerprint if valid else "none",
        },
        unit="tokens",
        summarise=perplexities,
        describe=describe_perplexity,
        size=int(train.lengths.sum()),
    )


def _loss(lm: CausalLm, network: nn.Module, batch: Batch) -> LossStats:
    """The cost that rescoring takes, in which any closing mark ends a sentence."""
    positions, following = batch.targets
    inputs = torch.where(batch.inputs == BOUNDARY_ID, lm.start, batch.inputs - 1)
    logits = network(input_ids=inputs, use_cache=False).logits.flatten(0, 1)[positions].float()
    targets = (following - 1).clamp(min=0)
    is_end = following == BOUNDARY_ID
    of_tokens = logits.gather(1, targets[:, None])[:, 0]
    right = torch.where(is_end, logits[:, lm.ends].logsumexp(1), of_tokens)
    errors = (right < logits.amax(1)).sum()
    return LossStats((logits.logsumexp(1) - right).sum(), batch.size, {"error": errors})


def _export(network: Any, files: Sequence[Path], exp: Path) -> None:
    """As import-lm's folder, with new weights."""
    for path in files:
        if path.name != MODEL_FILE:
            copy_file(path, exp / path.name)
    halves = {name: value.half() for name, value in network.state_dict().items()}
    for name in network.all_tied_weights_keys:
        del halves[name]
    with tempfile.TemporaryDirectory(dir=exp, prefix=".") as folder:
        save_network(network, Path(folder), state_dict=halves)
        Path(folder, MODEL_FILE).replace(exp / MODEL_FILE)
