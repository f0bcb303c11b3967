import errno
import importlib
import sys

import pytest
from numba.core.dispatcher import Dispatcher

from asrtrain.base import compiled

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


def zero_the_machine_code(content):
    start = content.find(b"\x7fELF") + 64
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.parametrize(
    ("suffix", "corrupt"),
    [
        ("nbi", lambda content: content.replace(b"numba.core", b"moved.away")),
        ("nbi", lambda content: b"I am no pickle"),
        ("nbc", lambda content: content[:100]),
        ("nbc", zero_the_machine_code),
    ],
)
def test_a_corrupt_cache_is_made_again(load, tmp_path, suffix, corrupt):
    load(1)
    for file in (tmp_path / "cache").rglob(f"*.{suffix}"):
        file.write_bytes(corrupt(file.read_bytes()))
    assert [load(1), load(1)] == [(2, 0), (2, 1)]


def test_a_full_disk_costs_only_compile_time(load, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    compiled._warn_of_no_cache.cache_clear()
    monkeypatch.setattr("os.replace", full)
    assert [load(1), load(1)] == [(2, 0), (2, 0)]
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1


@pytest.mark.parametrize(
    "name",
    [
        "caching.Cache._load_overload",
        "caching.Cache._index_key",
        "caching.Cache.save_overload",
        "caching.CompileResultCacheImpl.rebuild",
        "dispatcher.FunctionCache",
        "serialize.dumps",
    ],
)
def test_a_numba_without_a_private_name_costs_only_compile_time(load, monkeypatch, name):
    monkeypatch.delattr(f"numba.core.{name}")
    assert [load(1)[0], load(1)[0], load(10)[0]] == [2, 2, 20]


def test_a_numba_that_calls_its_cache_differently_still_compiles(load, monkeypatch):
    compile_ = Dispatcher.compile

    def newer_compile(self, signature):
        self._cache.prepare()
        self._cache.load_overload(sig=signature, target_context=self.targetctx)
        return compile_(self, signature)

    monkeypatch.setattr("numba.core.caching._Cache.prepare", lambda _: None, raising=False)
    monkeypatch.setattr(Dispatcher, "compile", newer_compile)
    assert [load(1)[0], load(10)[0]] == [2, 20]


@pytest.mark.parametrize(("home", "hits"), [("home", 1), ("__pycache__", 0)])
def test_a_read_only_install_uses_any_cache_of_the_users(load, tmp_path, monkeypatch, home, hits):
    (tmp_path / "__pycache__").write_text("A file in the folder's place stops even root.")
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / home))
    assert [load(1), load(1)] == [(2, 0), (2, hits)]
