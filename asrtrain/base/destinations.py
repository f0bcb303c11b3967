"""Catching a forgotten or misplaced last argument before it costs the user an input."""

from pathlib import Path

from asrtrain.base.errors import UserError

# Each marks a data dir, a lang dir, a graph dir or a trained model.
_MARKS = (
    "utt2spk", "wav.scp", "feats.scp", "L.fst", "HCLG.fst", "final.mdl", "model.safetensors"
)  # fmt: skip


def refuse_input_dir(directory: Path, *more_marks: str, own_mark: str | None = None) -> None:
    """Refuse to write among files of another kind. `own_mark` is one that the command makes."""
    for name in (*_MARKS, *more_marks):
        if name != own_mark and (directory / name).exists():
            raise UserError(
                f"{directory} holds {name}, and results would overwrite its files. "
                "Name a directory of their own last."
            )
