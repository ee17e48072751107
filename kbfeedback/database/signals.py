"""Deferring termination signals, so that a commit and the record of it cannot be separated."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def defer_signals() -> Iterator[None]:
    """Run the Python handlers of SIGINT, SIGTERM and SIGHUP after the block instead of in it."""
    pending_signals: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # handlers run only there
                for number in _SIGNALS:
                    handler = signal.getsignal(number)
                    if callable(handler):
                        stack.callback(signal.signal, number, handler)
                        signal.signal(number, lambda number, _: pending_signals.append(number))
            yield
    finally:
        for number in pending_signals:
            signal.raise_signal(number)
