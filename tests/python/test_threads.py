import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw

PRELUDE = """
import os, signal, numpy as np
data, ids = np.arange(2e6).reshape(-1, 100), np.arange(20_000) % 1000
def work():
    import tilewright as tw
    assert (tw.segment_max(data, ids) == data[-1000:]).all()
def in_a_child():
    if os.fork() == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.wait()[1] == 0
def threads():
    return len(os.listdir("/proc/self/task"))
"""
TORCH = "import torch; torch.set_num_threads(2); torch.ones(4_000_000).exp(); "
TWO = {"TILEWRIGHT_NUM_THREADS": "2"}


@pytest.mark.parametrize("before", ["work()", TORCH + "work()", TORCH])
def test_a_call_works_in_a_forked_child(python, before):
    assert python("-c", f"{PRELUDE}\n{before}\nin_a_child(); work(); print('done')", env=TWO).stdout


@pytest.mark.parametrize(("before", "started"), [("", 1), (TORCH, 0)])
def test_pytorchs_threads_are_borrowed_in_place_of_a_second_pool(python, before, started):
    script = f"{PRELUDE}\n{before}\nn = threads(); work(); print(threads() - n)"
    assert int(python("-c", script, env=TWO).stdout) == started


def test_many_threads_call_at_once():
    def work(seed):
        rng = np.random.default_rng(seed)
        rows, width = rng.integers(1, 4000), rng.integers(1, 70)
        data, ids = rng.normal(size=(rows, width)), rng.permutation(rows)
        for _ in range(5):
            assert_array_equal(tw.segment_min(data, ids)[ids], data)
            with pytest.raises(IndexError, match=rf"\({rows - 1}\)"):
                tw.segment_min(data, ids, rows - 1)

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(work, range(64)))) == 64


def test_a_large_call_releases_the_gil(python):
    script = """
        import sys, threading, numpy as np, tilewright as tw
        sys.setswitchinterval(1000)  # so the other thread runs only if a call lets go
        data, ids = np.ones((50_000, 100)), np.zeros(50_000, int)
        go, ran = threading.Event(), []
        threading.Thread(target=lambda: go.wait() and ran.append(1)).start()
        go.set()
        print(any(tw.segment_max(data, ids, 1) is not None and ran for _ in range(1000)))
    """
    assert python("-c", textwrap.dedent(script)).stdout == "True\n"


def test_the_environment_limits_the_machine(python):
    script = "import tilewright as tw; print(*tw.machine()[:2])"
    limits = {"TILEWRIGHT_ARCH": "Portable", "TILEWRIGHT_NUM_THREADS": "5"}
    assert python("-c", script, env=limits).stdout == "portable 5\n"
    for name in limits:
        assert f"ValueError: {name}" in python("-c", script, env={name: "many"}, status=1).stderr
