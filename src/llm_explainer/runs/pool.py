"""Threads that work through a queue, and stop cleanly."""

import threading
from collections.abc import Callable

from llm_explainer.core.errors import BudgetError, Stopped

_TICK_SECONDS = 0.2


def work_through(
    count: int, work: Callable[[int], None], threads: int, stop: threading.Event, tick: Callable[[], None]
) -> BaseException | None:
    """Call `work` on 0 to `count` - 1, and return what ended that early, if anything did.

    At the cap no more is started, but what is under way goes on. Any other error, and Ctrl-C, set `stop`,
    and only requests in flight are awaited, since they are paid for. A second Ctrl-C does not wait.
    """
    places, lock = iter(range(count)), threading.Lock()
    causes: list[BaseException] = []

    def worker(ended: threading.Event) -> None:
        try:
            while not causes:
                with lock:
                    place = next(places, None)
                if place is None:
                    return
                work(place)
        except Stopped:
            pass
        except BaseException as error:
            causes.append(error)
            if not isinstance(error, BudgetError):
                stop.set()
        finally:
            ended.set()

    def wait(tick: Callable[[], None]) -> None:
        for ended in endings:  # not Thread.join, which takes a thread for ended once it is interrupted
            while not ended.wait(_TICK_SECONDS):
                tick()

    endings = [threading.Event() for _ in range(min(threads, count))]
    for ended in endings:
        threading.Thread(target=worker, args=[ended], daemon=True).start()
    try:
        wait(tick)
    except BaseException as interruption:
        causes.insert(0, interruption)
        stop.set()
        wait(tick if isinstance(interruption, KeyboardInterrupt) else lambda: None)
    return next((cause for cause in causes if not isinstance(cause, BudgetError)), causes[0] if causes else None)
