"""Keeps passwords and tokens out of the tracebacks that logs and error trackers show."""

import logging
import traceback

logger = logging.getLogger("fastapi_toa")


def log_failure(label: str, error: BaseException) -> None:
    """Logs an exception without its variables, and without its message, which might quote one."""
    logger.error("%s raised %s\n%s", label, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


def clear_frame_locals(error: BaseException) -> None:
    """Clears the variables in the finished frames of this exception, and of every exception that led to it."""
    pending: list[BaseException | None] = [error]
    seen: set[int] = set()
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        traceback.clear_frames(current.__traceback__)
        pending += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions
