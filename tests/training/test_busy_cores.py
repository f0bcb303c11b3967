"""The spare OpenMP team comes when threads wait for a core, and goes when they no longer do."""

import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from asrtrain.nnet.device import torch_threads
from asrtrain.training import busy_cores


@pytest.mark.parametrize(("threads", "cores", "teams"), [(1, 2, 0), (2, 2, 2), (4, 8, 2)])
def test_spare_teams_last_only_while_the_cores_are_crowded(monkeypatch, threads, cores, teams):
    machine = SimpleNamespace(now=0.0, waited=50.0)
    monkeypatch.setattr(busy_cores, "time", SimpleNamespace(monotonic=lambda: machine.now))
    monkeypatch.setattr(busy_cores, "_seconds_waited", lambda: {"1": machine.waited})
    monkeypatch.setattr(busy_cores, "usable_cores", lambda: cores)
    before, found = threading.active_count(), []
    with torch_threads(threads):
        control = busy_cores.SpinControl(torch.device("cpu"))
        for wait in (0.01, 0.5, 0.5, 0.01, 0.5):
            machine.now, machine.waited = machine.now + 1, machine.waited + wait
            control.check()
            found.append(threading.active_count() - before)
        control.close()
    assert found == [0, teams, teams, 0, teams]
    assert threading.active_count() == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_waits_are_read_for_this_thread():
    if not (waits := busy_cores._seconds_waited()):
        pytest.skip("this kernel keeps no schedstat")
    assert waits[str(threading.get_native_id())] >= 0
