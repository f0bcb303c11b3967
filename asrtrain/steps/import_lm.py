"""import-lm: a pretrained causal language model in a folder of its own."""

from pathlib import Path

from asrtrain.base.destinations import PRETRAINED_LM_DIR
from asrtrain.base.options import NoOptions
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.model.rescoring import LM_FILES, LmCard
from asrtrain.steps.step import Step


@Step
def import_lm(name: str, lm: Path, options: NoOptions) -> str:
    """Copy a pretrained causal language model into a folder that works offline.

    NAME is its name on the Hugging Face Hub, such as openai-community/gpt2, or a folder. LM is the
    folder to write, which rescore takes as --pretrained-lm. Its common_words.txt suits
    --vocabulary. Only safetensors are loaded, and no code from the model is run.
    """
    folder = Path(name) if Path(name).is_dir() else None
    PRETRAINED_LM_DIR.check(lm, [folder])
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]) if folder else [name]
    output = Output(lm, "import-lm", options, {"the model": fingerprint(*files)}, LM_FILES)
    if not output.is_current():
        from asrtrain.nnet.lm_import import PublishedLm

        published = PublishedLm(name)
        with output.rebuilding():
            (lm / ".import-lm.begun").touch()  # so that a killed run can be repeated
            published.save(lm)
    return f"The language model is {LmCard.read(lm)}."
