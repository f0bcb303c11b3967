"""The units of a chain model: pdfs of HMMs that take one step for each row of the network."""

from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json, write_lines
from asrtrain.model.hmm import HmmUnits

CHAIN_FILE = "chain.json"
STEP_SECONDS = 0.03

_KIND, _VERSION = "chain model", 1


class ChainUnits(HmmUnits):
    files = (*HmmUnits.files, CHAIN_FILE)
    marks_every_frame = False
    # Boosted outputs suit an acoustic scale near 0.5, which this gives at the default LM weight.
    # Model folders store weights that were tuned at this scale, so it must not change.
    scale = 5.0

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        stride = read_json(path / CHAIN_FILE, _KIND, _VERSION).get("subsampling")
        if not isinstance(stride, int) or stride < 1:
            raise UserError(f"{path / CHAIN_FILE} is damaged. Restore it or train again.")
        self.frames_per_step = self.frames_per_table_row = stride

    @property
    def identity(self) -> dict[str, str]:
        return {**super().identity, "kind": "chain"}


def write_record(exp: Path, subsampling: int) -> None:
    write_json(exp / CHAIN_FILE, _KIND, _VERSION, {"subsampling": subsampling})
    write_lines(exp / "frame_subsampling_factor", [str(subsampling)])  # for Kaldi's scripts
