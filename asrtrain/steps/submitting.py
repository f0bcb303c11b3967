"""A training command that hands itself to a runner, as one job."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.base.options import to_record
from asrtrain.base.outputs import first_free_name
from asrtrain.jobs.arrays import run_jobs
from asrtrain.jobs.options import JobOptions

log = logging.getLogger(__name__)


def submit(function: str, inputs: Sequence[Any], exp: Path, options: Any) -> dict[str, Any]:
    """The fields of the command's result. The log lies beside EXP, which may be moved aside."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise UserError(
            "Each rank would submit a job. Leave out --cmd, and submit torchrun itself."
        )
    record = to_record(options)
    job = {"function": function, "arguments": [*inputs, exp], "options": record | {"cmd": ""}}
    logs, name = exp.resolve().parent / "log", exp.resolve().name
    if (earlier := logs / f"{name}.1.log").exists():
        earlier.rename(first_free_name(earlier))
    log.info("%s trains through %s, and logs to %s/%s.1.log.", exp, record["cmd"], logs, name)
    return run_jobs(training_job, [job], JobOptions(cmd=record["cmd"]), logs, name)[0]


def training_job(function: str, arguments: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    return asdict(getattr(asrtrain, function)(*arguments, **options))
