import threading

import pytest

from sprint_bridge.nn.kernels.threads import kept_threads, run_all


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_nested_calls_keep_their_order_and_leave_no_thread(threads):
    def row(i):
        return run_all(lambda j: 10 * i + j, range(3), threads)

    before = set(threading.enumerate())
    with kept_threads(threads):
        for _ in range(2):
            assert run_all(row, range(3), threads) == [[0, 1, 2], [10, 11, 12], [20, 21, 22]]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("divisors", [(0, 1), (1, 0)])
def test_any_thread_s_failure_reaches_the_caller_who_can_go_on(divisors):
    with pytest.raises(ZeroDivisionError), kept_threads(2):
        run_all(lambda divisor: 1 / divisor, divisors, 2)
    assert run_all(abs, [-1, -2], 2) == [1, 2]
