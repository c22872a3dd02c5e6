import io
import sys
import time

import pytest

from qoelab import InputError
from qoelab.core.execution import progress
from qoelab.core.execution.parallel import map_parallel, map_unordered


def test_results_follow_the_seed_and_not_the_workers():
    def draw_number(item, rng):
        return item, rng.random()

    sequential_results = map_parallel(draw_number, range(6), seed=1, jobs=1)
    assert sequential_results == map_parallel(draw_number, range(6), seed=1, jobs=3)
    assert sequential_results == map_parallel(
        lambda item, rng: (item, rng.random()), range(6), seed=1, jobs=2, processes=True
    )
    assert len({value for _, value in sequential_results + map_parallel(draw_number, range(6), seed=2)}) == 12


def test_results_are_yielded_in_order_of_completion():
    order = [index for index, _ in map_unordered(lambda delay_s, _: time.sleep(delay_s), [0.5, 0], jobs=2)]
    assert order == [1, 0]


def test_task_error_and_invalid_jobs_are_raised():
    with pytest.raises(ZeroDivisionError):
        map_parallel(lambda item, _: 1 / item, [1, 0, 2], jobs=2)
    with pytest.raises(InputError, match="jobs"):
        map_parallel(max, [1], jobs=0)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_work_gets_a_bar_on_a_terminal_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PROGRESS_BAR_DELAY_S", -1)
    monkeypatch.setenv("TERM", "xterm")
    assert list(progress.track_progress(range(3), 3, "Working")) == [0, 1, 2]
    assert ("Working" in stream.getvalue()) == is_terminal
