import importlib
import sys

import pytest

HEAD = "from asrtrain.base.compiled import kernel\n"
CALLER = HEAD + "from callee import step\n@kernel\ndef twice(x):\n    return step(step(x))\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import the caller afresh, as a new process would, over a callee that adds `amount`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "caller.py").write_text(CALLER)

    def load(amount):
        (tmp_path / "callee.py").write_text(f"{HEAD}@kernel\ndef step(x):\n    return x + {amount}")
        importlib.invalidate_caches()
        twice = importlib.import_module("caller").twice
        result = twice(0)
        del sys.modules["caller"], sys.modules["callee"]
        return result, sum(twice.stats.cache_hits.values())

    return load


def test_the_cache_serves_until_a_kernel_in_another_file_changes(load):
    assert [load(1), load(1), load(10)] == [(2, 0), (2, 1), (20, 0)]


def test_an_index_that_cannot_be_read_is_made_again(load, tmp_path):
    load(1)
    for index in (tmp_path / "cache").rglob("*.nbi"):
        index.write_bytes(index.read_bytes().replace(b"numba.core", b"moved.away"))
    assert [load(1), load(1)] == [(2, 0), (2, 1)]


@pytest.mark.parametrize(("home", "hits"), [("home", 1), ("__pycache__", 0)])
def test_a_read_only_install_uses_any_cache_of_the_users(load, tmp_path, monkeypatch, home, hits):
    (tmp_path / "__pycache__").write_text("A file in the folder's place stops even root.")
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / home))
    assert [load(1), load(1)] == [(2, 0), (2, hits)]
