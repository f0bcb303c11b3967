"""The install without torch, which .ci/run also runs."""

import re
import tomllib

from asrtrain.base.full_install import LEFT_OUT
from tests.conftest import ROOT
from tests.docs.blocks import blocks_of


def test_it_lists_every_dependency_that_is_not_known_to_be_left_out():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", line)[0] for line in declared}
    (block,) = (each for each in blocks_of("transcribing") if each.text.startswith("pip"))
    listed = set(block.text.split()) - {"pip", "install", "--no-deps", "\\", "."}
    assert listed == names - {name.replace("_", "-") for name in LEFT_OUT}
