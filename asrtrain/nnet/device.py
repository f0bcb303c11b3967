"""The torch device that --device names, and what it is good at."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from asrtrain.base.errors import UserError
from asrtrain.model.options import check_device_name


def choose_device(name: str) -> torch.device:
    check_device_name(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise UserError(
            f"--device={name} is not there: torch {torch.__version__} sees {found} GPUs. "
            "Use --device=auto, or install a build of torch for your GPU."
        )
    return device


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
