"""Running an ONNX file on the CPU."""

from pathlib import Path
from typing import Any

from asrtrain.base.errors import UserError

ONNX_FILE = "model.onnx"
EXPORT_AGAIN = f"run export-model into a new folder where torch is, which adds a {ONNX_FILE}"


def open_session(source: Path | bytes, threads: int = 1) -> Any:
    """An onnxruntime session. Threads may share one."""
    import onnxruntime  # a GMM need not wait for it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # its errors are raised too
    options.enable_mem_pattern = False  # it would keep a plan for each length of input
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if isinstance(source, Path) and not str(source).isprintable():
        source = source.read_bytes()  # it takes only names that are UTF-8
    try:
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception as error:  # its own have no common base
        name = source if isinstance(source, Path) else "the network"
        raise UserError(
            f"onnxruntime {onnxruntime.__version__} cannot load {name}: {error} "
            "Upgrade onnxruntime, or export the model again into a new folder."
        ) from None
