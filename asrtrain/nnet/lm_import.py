"""Taking a causal language model from the Hugging Face Hub or from a folder."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import write_lines
from asrtrain.model.rescoring import LmCard
from asrtrain.nnet.causal_lm import CausalLm
from asrtrain.nnet.hub import Published, loading, save_network

_EXAMPLE = "openai-community/gpt2"
_NEEDS = "A language model needs its config.json, its tokeniser, and its weights as safetensors."
_PROBES = [[5, 6, 7], [5, 6, 8, 9], [5, 9], [8]]  # tokens
_WORD_STARTS = ("Ġ", "▁")  # how tokenisers write the space before a word
_COMMON_WORDS = 15_000


class PublishedLm:
    """It is read in full before anything is written, so a failure leaves an older import whole."""

    def __init__(self, source: str) -> None:
        with loading(source, _NEEDS):
            self._read(source)

    def _read(self, source: str) -> None:
        published = Published(source, _EXAMPLE)
        unsuitable = UserError(
            f"{source} is a model of the type {published.model_type}, not a causal language model "
            f"that can score a tree of hypotheses. Name one, such as {_EXAMPLE}."
        )
        config = transformers.AutoConfig.from_pretrained(source, **published.keywords)
        if config.is_encoder_decoder or config.model_type not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            raise unsuitable
        self._tokeniser = transformers.AutoTokenizer.from_pretrained(source, **published.keywords)
        if not self._tokeniser.encode("a", add_special_tokens=False):
            raise UserError(f"{source} has no tokeniser. Save the model's own into it.")
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            source,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **published.keywords,
        )
        self._network: Any = loaded[0]
        if missing := sorted(loaded[1]["missing_keys"]):
            raise UserError(f"The weights of {source} lack {first_few(missing)}. Get them again.")
        if not self._scores_trees():
            raise unsuitable
        self.card = LmCard(published.name, published.revision, published.licence())

    def _scores_trees(self) -> bool:
        """Masked LMs see later tokens, and some networks ignore the positions or the mask."""
        lm = CausalLm(self._network, self._tokeniser)
        try:
            together = lm.token_costs(_PROBES)
        except (TypeError, ValueError, RuntimeError):
            return False
        alone = np.concatenate([lm.token_costs([tokens]) for tokens in _PROBES])
        with torch.inference_mode():
            first, second = self._network(torch.tensor([[5, 6], [5, 7]])).logits[:, 0]
        return np.allclose(together, alone, atol=0.01) and torch.allclose(first, second, atol=1e-4)

    def save(self, folder: Path) -> None:
        save_network(self._network.half(), folder)
        self._tokeniser.save_pretrained(folder)
        self.card.write(folder)
        write_lines(folder / "common_words.txt", self._common_words())

    def _common_words(self) -> list[str]:
        """Those that are one token. Tokenisers number the commoner ones first."""
        tokens = self._tokeniser.get_vocab()
        starts = sorted(i for token, i in tokens.items() if token.startswith(_WORD_STARTS))
        words = (str(self._tokeniser.decode([i])).strip().lower() for i in starts)
        whole = (word for word in words if word.isalpha() and len(word) > 2)
        return list(dict.fromkeys(whole))[:_COMMON_WORDS]
