"""Every conf that is shipped, before the command that its name begins with."""

import pytest

import asrtrain
from asrtrain.base.conf_files import resolve
from tests.conftest import ROOT

CONFS = [
    conf
    for conf in sorted([*ROOT.glob("conf/*.conf"), *ROOT.glob("recipes/*/conf/*.conf")])
    if conf.name != "slurm.conf"
]


@pytest.mark.parametrize("conf", CONFS, ids=lambda conf: str(conf.relative_to(ROOT)))
def test_settings_change_the_defaults_and_those_in_comments_are_the_defaults(conf, tmp_path):
    subject = conf.stem.partition("_")[0]
    (function,) = {subject, f"train_{subject}", f"make_{subject}"}.intersection(asrtrain.__all__)
    defaults, lines = getattr(asrtrain, function).defaults, conf.read_text().splitlines()
    if any(line.startswith("--") for line in lines):
        assert resolve(defaults, [conf], {}) != defaults
    else:
        shown = [line.removeprefix("# ") for line in lines if line.startswith("# --")]
        (tmp_path / "shown.conf").write_text("\n".join(shown))
        assert shown and resolve(defaults, [tmp_path / "shown.conf"], {}) == defaults
