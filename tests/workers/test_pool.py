"""Pool.map serves verify, bench and tune."""

import itertools
import os

import psutil
import pytest

import vidprep
from vidprep.workers.pool import Pool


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
