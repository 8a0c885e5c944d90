import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from logitkit.engine.designs import Dense
from logitkit.engine.losses import Binary
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.sources import Block, MemorySource
from logitkit.engine.threads import fold, own_threads, parallel_map


def large_fit(_=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 10))
    return solve(
        Objective(MemorySource(Block(Dense(X), X[:, 0] > rng.logistic(size=len(X)))), Binary())
    ).theta


def test_the_answer_does_not_depend_on_the_number_of_threads():
    with threadpool_limits(1):
        alone = large_fit()
    np.testing.assert_array_equal(large_fit(), alone)


def test_concurrent_fits_agree_and_leave_blas_as_it_was():
    expected, before = large_fit(), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(large_fit, range(3))), [expected] * 3)
    assert threadpool_info() == before


def test_blas_gets_its_threads_back_when_the_first_fit_to_start_ends_first():
    before, first, second = threadpool_info(), own_threads(), own_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        allowed = one.submit(first.__enter__).result()
        assert other.submit(second.__enter__).result() == allowed
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
        assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(large_fit).get(60), expected)


def test_results_come_in_order_also_when_nested():
    rows = parallel_map(lambda i: fold(str, range(i + 1), str.__add__), range(10))
    assert rows == ["0123456789"[: i + 1] for i in range(10)]


def test_an_error_in_any_piece_reaches_the_caller():
    for culprit in range(8):
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda i, culprit=culprit: 1 / (i - culprit), range(8))
