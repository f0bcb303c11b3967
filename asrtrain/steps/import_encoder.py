"""import-encoder: a pretrained speech encoder in a folder of its own."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import ENCODER_DIR
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.features.encoder import ENCODER_FILES, EncoderCard
from asrtrain.steps.step import Step


@dataclass(frozen=True)
class ImportEncoderOptions:
    """The encoder."""

    layer: int | None = option(
        None,
        "whose states are the features; auto is Whisper's last, or else 3/4 of the way up",
        at_least=1,
        unset="auto",
    )


@Step
def import_encoder(name: str, encoder: Path, options: ImportEncoderOptions) -> str:
    """Copy a pretrained speech encoder, up to one layer, into a folder that works offline.

    NAME is a model of the Whisper or wav2vec2 family: its name on the Hugging Face Hub, such as
    openai/whisper-small, or a folder. ENCODER is the folder to write, which make-feats
    takes. Only safetensors are loaded, and no code from the model is run.
    """
    folder = Path(name) if Path(name).is_dir() else None
    ENCODER_DIR.check(encoder, [folder])
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]) if folder else [name]
    inputs = {"the model": fingerprint(*files)}
    output = Output(encoder, "import-encoder", options, inputs, ENCODER_FILES)
    if not output.is_current():
        from asrtrain.nnet.encoder_import import PublishedEncoder

        published = PublishedEncoder(name, options.layer)
        with output.rebuilding():
            (encoder / ".import-encoder.begun").touch()  # so that a killed run can be repeated
            published.save(encoder)
    return f"The encoder is {EncoderCard.read(encoder)}."
