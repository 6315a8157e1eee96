"""Clocks, and a way to measure each contender in a process of its own."""

import pkgutil
import statistics
import time
from collections.abc import Callable
from multiprocessing import get_context
from typing import Any

from pgmuda.training.process import own_process

FEWEST_REPEATS = 3
LONGEST_SECONDS = 300


def apart(function: str, *args: Any, **kwargs: Any) -> Any:
    """Call "module:function" in a new process, which inherits no threads, memory or imports."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply_async(_call, (function, args, kwargs)).get(LONGEST_SECONDS)


def _call(function: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    own_process()
    return pkgutil.resolve_name(f"{__package__}.{function}")(*args, **kwargs)


def elapsed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(
    work: Callable[[], object], budget: float, wait: Callable[[], object] = lambda: None
) -> float:
    """One call's time, after a warm-up. Quick calls go in bursts that each end with `wait`."""

    def burst(calls: int) -> None:
        for _ in range(calls):
            work()
        wait()

    burst(1)
    first = elapsed(lambda: burst(1))
    calls = max(1, int(0.05 / first))
    times = [first] if calls == 1 else []
    while len(times) < FEWEST_REPEATS or sum(times) < budget:
        times.append(elapsed(lambda: burst(calls)))
    return statistics.median(times) / calls
