"""A recurrent language model: its vocabulary, its network and its file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.lang.words import SENTENCE_END, UNKNOWN
from asrtrain.model.recurrent_lm import BATCH_LOGITS, KIND, UNKNOWN_ID, VERSION
from asrtrain.nnet.device import choose_device
from asrtrain.nnet.networks import SequenceDropout
from asrtrain.nnet.weight_files import read_weights, write_weights


class Vocabulary:
    """Words and their ids. Id 0 both starts and ends a sentence, and 1 is the unknown word."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.index = {word: number for number, word in enumerate(words)}

    @classmethod
    def of(cls, counts: Counter[str], min_count: int) -> "Vocabulary":
        common = {word for word, count in counts.items() if count >= min_count}
        return cls([SENTENCE_END, UNKNOWN, *sorted(common - {SENTENCE_END, UNKNOWN})])

    def __len__(self) -> int:
        return len(self.words)

    def ids(self, words: Iterable[str]) -> list[int]:
        return [self.index.get(word, UNKNOWN_ID) for word in words]


class WordLstm(nn.Module):
    """An LSTM language model with tied input and output embeddings, which a small text needs."""

    def __init__(self, vocabulary: Vocabulary, layers: int, width: int, dropout: float = 0) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.embedding = nn.Embedding(len(vocabulary), width)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        between = dropout if layers > 1 else 0
        self.lstm = nn.LSTM(width, width, layers, batch_first=True, dropout=between)
        self.dropout = SequenceDropout(dropout)
        self.bias = nn.Parameter(torch.zeros(len(vocabulary)))

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Logits of what follows some `positions` of the flattened [sentences, length] tokens."""
        return self.logits(self.states(tokens)[positions])

    def states(self, tokens: Tensor) -> Tensor:
        hidden = self.lstm(self.dropout(self.embedding(tokens)))[0]
        return self.dropout(hidden).flatten(0, 1)

    def logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.embedding.weight, self.bias)

    @property
    def words(self) -> list[str]:
        return self.vocabulary.words

    @torch.inference_mode()
    def token_log_probs(self, tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """As a `RecurrentLm`."""
        given, added = (torch.from_numpy(array).to(self.bias.device) for array in (tokens, mask))
        following = given[:, 1:].flatten()
        real = following >= 0
        states = self.states(given[:, :-1].clamp(min=0))[real]
        step = max(1, BATCH_LOGITS // len(mask))
        scores = [
            (self.logits(some) + added).log_softmax(1).gather(1, words[:, None])[:, 0]
            for some, words in zip(states.split(step), following[real].split(step), strict=True)
        ]
        return torch.cat(scores).cpu().numpy()

    def init_unigram_bias(self, counts: Tensor) -> None:
        """Set the output bias so that the untrained model is close to the unigram."""
        log_counts = counts.clamp(min=0.5).log()
        self.bias.data.copy_(log_counts - log_counts.max())

    def save(self, directory: Path) -> None:
        shape = {"layers": self.lstm.num_layers, "width": self.lstm.hidden_size}
        write_weights(directory, self, KIND, VERSION, {**shape, "words": self.vocabulary.words})

    @classmethod
    def load(cls, directory: Path, device: str = "cpu") -> "WordLstm":
        tensors, stored = read_weights(directory, KIND, VERSION)
        model = cls(Vocabulary(stored["words"]), stored["layers"], stored["width"])
        model.load_state_dict(tensors)
        return model.eval().to(choose_device(device))
