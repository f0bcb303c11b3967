"""The options of running a model. Nothing here imports torch."""

import re
from dataclasses import dataclass

from asrtrain.base.errors import UserError
from asrtrain.base.options import option


@dataclass(frozen=True)
class DeviceOptions:
    """Hardware."""

    device: str = option(
        "auto", "where the network runs: auto, cpu, cuda or cuda:N", affects_result=False
    )

    def __post_init__(self) -> None:
        check_device_name(self.device)


def check_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise UserError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")
