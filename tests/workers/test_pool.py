"""Pool.map serves verify, bench and tune."""

import gc
import itertools
import os
import signal

import psutil
import pytest

import vidprep
from vidprep.workers.pool import Pool

pytestmark = pytest.mark.fresh_workers


def test_results_come_in_order_from_child_processes():
    def negate(child, number):
        return child.call(abs, -number, timeout=60), child.call(os.getpid, timeout=60)

    with Pool(2) as pool:
        numbers, processes = zip(*pool.map(negate, range(40)), strict=True)
        assert [number for number, _ in pool.map(negate, [7])] == [7]
    assert numbers == tuple(range(40))
    assert os.getpid() not in processes and len(set(processes)) <= 2
    assert not any(map(psutil.pid_exists, processes))


def test_only_a_few_items_are_taken_ahead():
    items = itertools.count()
    with Pool(2) as pool:
        assert next(pool.map(lambda child, item: item, items)) == 0
    assert next(items) == 8


def test_an_error_reaches_the_caller():
    with Pool(2) as pool, pytest.raises(vidprep.VideoError, match="ValueError"):
        list(pool.map(lambda child, text: child.call(int, text, timeout=60), "12x4"))


def test_an_exception_from_a_signal_handler_comes_out_of_a_wait_as_it_is():
    class Stop(BaseException):
        pass

    def stop(*_):
        raise Stop

    gc.disable()  # Python ignores an exception that is raised within a collection.
    earlier = signal.signal(signal.SIGALRM, stop)
    try:
        with Pool(1) as pool:
            for number in range(3000):
                with pytest.raises(Stop):
                    signal.setitimer(signal.ITIMER_REAL, 1e-5 + number * 1e-7)
                    for _ in range(1_000_000):
                        pool.wait(1e-6)
    finally:
        signal.signal(signal.SIGALRM, earlier)
        gc.enable()
