"""Times engines in turns, so that each meets the same neighbours on a shared machine."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

# Runs the workload, and returns its first output.
Run = Callable[[], NDArray[Any]]
Forms = dict[str, Run]

SECONDS_PER_TURN = 0.1


def wait_until_idle() -> None:
    """The last engine's threads may still be spinning."""
    while True:
        before = time.process_time()
        time.sleep(0.012)
        if time.process_time() - before < 0.001:
            return


def take_turn(run: Run) -> float:
    wait_until_idle()
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    # The first run wakes the threads and fills the caches, which only a long run can ignore.
    return 1000 * statistics.median(times[1:] or times)


def take_turns(runs: dict[str, Run], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[:: -1 if number % 2 else 1]:
            times[name].append(take_turn(runs[name]))
    return times


def fastest(forms: Forms) -> str:
    if len(forms) == 1:
        return next(iter(forms))
    times = take_turns(forms, 3)
    return min(forms, key=lambda name: min(times[name]))


def ratios_to(own: str, times: dict[str, list[float]]) -> dict[str, float]:
    """The speed of `own` over each other engine's. Turns of one round are paired."""
    return {
        name: statistics.median(a / b for a, b in zip(turns, times[own], strict=True))
        for name, turns in times.items()
        if name != own
    }
