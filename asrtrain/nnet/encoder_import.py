"""Taking the encoder out of a model on the Hugging Face Hub or in a folder."""

from pathlib import Path

import torch
import transformers

from asrtrain.base.errors import UserError, first_few
from asrtrain.features.encoder import EncoderCard
from asrtrain.nnet.encoders import FAMILIES
from asrtrain.nnet.hub import Published, loading, save_network

_EXAMPLE = "openai/whisper-small"
_NEEDS = (
    "An encoder needs its config.json, its preprocessor_config.json, and weights as safetensors."
)


class PublishedEncoder:
    """It is read in full before anything is written, so a failure leaves an older import whole."""

    def __init__(self, source: str, layer: int | None) -> None:
        with loading(source, _NEEDS):
            self._read(source, layer)

    def _read(self, source: str, layer: int | None) -> None:
        published = Published(source, _EXAMPLE)
        if (family := FAMILIES.get(published.model_type)) is None:
            raise UserError(
                f"{source} is a model of the type {published.model_type}, not a speech encoder. "
                f"Name one of the types {', '.join(FAMILIES)}, such as {_EXAMPLE}."
            )
        where = published.keywords
        config = transformers.AutoConfig.from_pretrained(source, **where)
        depth = getattr(config, family.layers_key)
        if (layer := layer or max(1, round(family.usual_depth * depth))) > depth:
            raise UserError(f"--layer is {layer}, and {source} has {depth} layers. Lower it.")
        setattr(config, family.layers_key, layer)
        self._preprocessor = transformers.AutoFeatureExtractor.from_pretrained(source, **where)
        self._network, missing = family.load_whole(
            source, config=config, use_safetensors=True, dtype=torch.float16, **where
        )
        if missing:
            raise UserError(f"The weights of {source} lack {first_few(missing)}. Get them again.")
        self.card = EncoderCard(
            published.name,
            published.revision,
            published.licence(),
            layer,
            config.hidden_size,
            self._preprocessor.sampling_rate,
            family.shift_samples(config, self._preprocessor),
        )

    def save(self, folder: Path) -> None:
        save_network(self._network, folder, save_original_format=False)
        self._preprocessor.save_pretrained(folder)
        self.card.write(folder)
