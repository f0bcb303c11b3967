"""validate-data: every problem in a data dir."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError, counted
from asrtrain.base.options import option
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.validation import find_problems
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidationOptions:
    """Validation."""

    allow_commands: bool = option(True, "run the commands in wav.scp")


@Step
def validate_data(data: Path, options: ValidationOptions) -> str:
    """List every problem in a data dir, with its file and line. Nothing is changed.

    DATA is checked against Kaldi's rules, and all its audio is decoded.
    """
    found, errors, warnings = find_problems(data, options.allow_commands)
    for warning in warnings:
        log.warning("%s", warning.message)
    if errors:
        raise UserError(
            f"{data} has {counted(len(errors), 'problem')}:\n  "
            + "\n  ".join(error.message for error in errors)
            + "\nasrtrain import-corpus makes a copy, repairing what is safe and dropping the rest."
        )
    return f"{DataDir(data, found.utterances, found.recordings).describe({})}. It is valid."
