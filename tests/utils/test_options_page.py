import runpy

from tests.conftest import ROOT


def test_the_option_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate_options.py"))
    current = generator["PAGE"].read_text("utf-8") == generator["render"]()
    assert current, "Run python docs/generate_options.py"
