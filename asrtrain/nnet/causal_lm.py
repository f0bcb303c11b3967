"""Scoring an n-best list with a pretrained causal language model, through transformers."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from asrtrain.corpus.normalise import is_tag
from asrtrain.corpus.unspaced import joined
from asrtrain.nnet.device import choose_device
from asrtrain.nnet.hub import OFFLINE

# Transcripts have no punctuation, so any of these may end one.
_SENTENCE_ENDS = (".", "?", "!", "。", "।", "؟")
_MOST_NODES = 512  # in one pass, since attention is quadratic in them
_ROOT = 0


class PrefixTree:
    """Token sequences with their common beginnings merged. Parents come before their children."""

    def __init__(self, root_token: int) -> None:
        self.tokens, self.parents, self.depths = [root_token], [_ROOT], [0]
        self.ends: list[int] = []  # each sequence's last node
        self._children: dict[tuple[int, int], int] = {}

    def add(self, tokens: Sequence[int]) -> None:
        node = _ROOT
        for token in tokens:
            parent, node = node, self._children.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.parents.append(parent)
                self.depths.append(self.depths[parent] + 1)
        self.ends.append(node)

    def ancestors(self) -> np.ndarray:
        """[i, j] is whether node j lies on the way to node i, or is that node."""
        found = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            found[node] |= found[parent]
        return found


class CausalLm:
    """Hypotheses share most of their words, so they go through the network as one prefix tree.

    Each token attends only to its ancestors. Threads may share one.
    """

    def __init__(self, network: Any, tokeniser: Any) -> None:
        self.network, self._tokeniser = network.eval(), tokeniser
        self.start = tokeniser.bos_token_id or tokeniser.eos_token_id or 0
        self.longest = getattr(network.config, "max_position_embeddings", _MOST_NODES) - 1
        marks = (self._encode(mark) for mark in _SENTENCE_ENDS)
        ends = {ids[-1] for ids in marks if tokeniser.decode(ids[-1:]) in _SENTENCE_ENDS}
        self.ends = sorted(ends | {tokeniser.eos_token_id or 0})
        self._written = functools.lru_cache(maxsize=100_000)(self._usual_case)

    @classmethod
    def load(cls, folder: Path, device: str) -> "CausalLm":
        """From a folder that import-lm wrote."""
        network = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, **OFFLINE
        )
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **OFFLINE)
        return cls(network.to(choose_device(device)), tokeniser)

    def costs(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """Each sentence's negative log probability, with its end."""
        return self.token_costs([self.tokens(words) for words in sentences])

    def tokens(self, words: Sequence[str]) -> list[int]:
        return self._encode(self.as_text(words))

    def as_text(self, words: Sequence[str]) -> str:
        """As such models know sentences: with capitals, and without tags such as [noise]."""
        text = joined((self._written(word) for word in words if not is_tag(word)), unspaced=True)
        return text[:1].upper() + text[1:]

    def token_costs(self, sequences: Sequence[list[int]]) -> np.ndarray:
        """One that is longer than the network can take is scored in pieces."""
        pieces = sorted(
            (tokens[first : first + self.longest], number)
            for number, tokens in enumerate(sequences)
            for first in range(0, max(1, len(tokens)), self.longest)
        )
        costs = [self._tree_costs(tree) for tree in self._trees([each for each, _ in pieces])]
        return np.bincount([number for _, number in pieces], np.concatenate(costs))

    def _trees(self, sequences: Sequence[list[int]]) -> Iterator[PrefixTree]:
        tree = PrefixTree(self.start)
        for tokens in sequences:
            if len(tree.tokens) > _MOST_NODES:
                yield tree
                tree = PrefixTree(self.start)
            tree.add(tokens)
        yield tree

    @torch.inference_mode()
    def _tree_costs(self, tree: PrefixTree) -> np.ndarray:
        def tensor(values: Any) -> torch.Tensor:
            return torch.as_tensor(values, device=self.network.device)

        ancestors = tree.ancestors()
        mask = torch.where(tensor(ancestors), 0.0, torch.finfo(torch.float32).min)
        logits = self.network(
            input_ids=tensor([tree.tokens]),
            position_ids=tensor([tree.depths]),
            attention_mask=mask[None, None],
            use_cache=False,
        ).logits[0]
        totals = logits.logsumexp(1)
        of_nodes = totals[tree.parents] - logits[tree.parents, tree.tokens]
        of_nodes[_ROOT] = 0
        of_ends = totals[tree.ends] - logits[:, self.ends][tree.ends].logsumexp(1)
        return ancestors[tree.ends] @ of_nodes.cpu().double().numpy() + of_ends.cpu().numpy()

    def _usual_case(self, word: str) -> str:
        """Tokenisers give the commoner form fewer tokens, or earlier ones: "I", "the", "Paris"."""
        forms = {form: self._encode(f" {form}") for form in (word.lower(), word.capitalize())}
        return min(forms, key=lambda form: (len(forms[form]), sum(forms[form])))

    def _encode(self, text: str) -> list[int]:
        return self._tokeniser.encode(text, add_special_tokens=False)
