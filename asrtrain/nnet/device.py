"""The torch device that --device names, and what it is good at."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from asrtrain.base.errors import UserError
from asrtrain.jobs import runners
from asrtrain.model.options import check_device_name

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    check_device_name(name)
    if name == "auto":
        return torch.device("cuda" if _should_use_gpu() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise UserError(
            f"--device={name} is not there: torch {torch.__version__} sees {found} GPUs. "
            "Use --device=auto, or install a build of torch for your GPU."
        )
    if device.type == "cuda" and (fault := _lack_of_kernels(device.index or 0)):
        raise UserError(f"{fault} Or use --device=cpu.")
    return device


def _should_use_gpu() -> bool:
    if runners.gpu_is_contended or not torch.cuda.is_available():
        return False
    if fault := _lack_of_kernels(0):
        log.warning("%s The CPU is used instead.", fault)
    return not fault


def _lack_of_kernels(index: int) -> str | None:
    """Machine code (sm) runs on later cards of its generation, and PTX (compute) on any later."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability(index)
    if not built or any(  # AMD's have other names
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    ):
        return None
    return (
        f"torch {torch.__version__} has no kernels for GPU {index}, of compute capability "
        f"{card[0]}.{card[1]}. Install a build that has, or name another in CUDA_VISIBLE_DEVICES."
    )


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    amx, avx512 = (
        getattr(torch.cpu, f"_is_{name}_supported", bool)() for name in ("amx_tile", "avx512_bf16")
    )
    # Only AMD's CPUs have SSE4a. On Intel's, AVX512-BF16 without AMX is slower than float32.
    is_amd = getattr(torch.cpu, "get_capabilities", dict[str, bool])().get("sse4a", True)
    return amx or (avx512 and is_amd)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """None leaves torch's own choice."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
