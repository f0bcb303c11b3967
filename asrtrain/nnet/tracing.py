"""From a torch module to ONNX, and the check that both compute the same."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asrtrain.base.onnx_runtime import open_session

_OPSET = 20  # the first with Gelu


class NotExportable(Exception):
    """The message says why."""


def traced(
    module: nn.Module, example: Tensor, names: Sequence[str], foreign: Path | None = None
) -> bytes:
    """`names` are the input's and then the outputs'. The first axis of each has any length.

    A trace follows one branch, so code in the file `foreign` may not look at a tensor's values.
    """
    content = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught, torch.no_grad():
        warnings.simplefilter("always")
        try:
            # The newer exporter takes ten seconds where this one takes a tenth.
            torch.onnx.export(
                module.eval(),
                (example,),
                content,  # type: ignore[arg-type]
                input_names=names[:1],
                output_names=names[1:],
                dynamic_axes={name: {0: f"{name}_length"} for name in names},
                opset_version=_OPSET,
                dynamo=False,
            )
        except Exception as error:
            raise NotExportable(_first_line(error)) from None
    for warning in caught:
        if warning.category is torch.jit.TracerWarning and Path(warning.filename) == foreign:
            raise NotExportable(f"line {warning.lineno} of {foreign} depends on its input's values")
    return content.getvalue()


def check_agreement(
    content: bytes,
    truth: Callable[[np.ndarray], np.ndarray],
    examples: Iterable[np.ndarray],
    tolerance: float,
) -> None:
    """Of the first output. The tolerance is a share of its root mean square."""
    for example, found in _outputs(content, examples):
        try:
            expected = truth(example)
        except Exception as error:  # a user's network may need more frames, yet work on speech
            raise NotExportable(
                f"on an input of length {len(example)} torch fails: {_first_line(error)}"
            ) from None
        if found.shape != expected.shape:
            raise NotExportable(f"an input of length {len(example)} gives another shape")
        difference, size = np.linalg.norm(found - expected), np.linalg.norm(expected)
        if not difference <= tolerance * size:
            raise NotExportable(
                f"on an input of length {len(example)} it differs by {difference / size:.2%}"
            )


def _outputs(content: bytes, examples: Iterable[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    try:
        session = open_session(content)
        name = session.get_inputs()[0].name
        return [(example, session.run(None, {name: example})[0]) for example in examples]
    except Exception as error:  # onnxruntime's have no common base
        raise NotExportable(_first_line(error)) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
