"""Keeps passwords and tokens out of the tracebacks that logs and error trackers show."""

import logging
import traceback
from contextlib import suppress
from types import TracebackType

logger = logging.getLogger("fastapi_toa")


def log_failure(label: str, error: BaseException) -> None:
    """Logs an exception without its variables, and without its message, which might quote one."""
    logger.error("%s raised %s\n%s", label, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


def clear_frame_locals(error: BaseException) -> None:
    """Removes the variables from the traceback of this exception, and of every exception that led to it."""
    pending: list[BaseException | None] = [error]
    seen: set[int] = set()
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        current.__traceback__ = _cleared(current.__traceback__)
        pending += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions


def _cleared(entry: TracebackType | None) -> TracebackType | None:
    """The traceback with its frames cleared. A frame that still runs cannot be cleared, so it is left out.

    A worker thread may still be running the frame that called a sync route when its exception arrives.
    """
    finished = []
    while entry is not None:
        with suppress(RuntimeError):
            entry.tb_frame.clear()
            finished.append(entry)
        entry = entry.tb_next
    cleared = None
    for kept in reversed(finished):
        cleared = TracebackType(cleared, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    return cleared
