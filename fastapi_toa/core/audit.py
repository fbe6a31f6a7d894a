"""The audit log: one entry for each tool call, each refusal at the MCP endpoint, and each change to a grant."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .caller import Bearer, Caller
from .problems import excerpt

audit_log = logging.getLogger("fastapi_toa.audit")

# Every entry has each of these attributes, so that one log format serves them all.
_ATTRIBUTES = dict.fromkeys(
    (
        "subject",
        "client",
        "tool",
        "outcome",
        "confirmation",
        "method",
        "path",
        "status",
        "seconds",
        "grant",
        "client_name",
        "cause",
    )
)
_MAX_PATH_CHARS = 1000


class Ending(NamedTuple):
    """What came of a call's request to the app.

    After `refused` and `unsent`, nothing was changed. After `failed` something may have been, as after `started`, which
    means that no response has come.
    """

    state: Literal["done", "refused", "failed", "unsent", "started"]
    status: int | None = None


DONE = Ending("done")
UNSENT = Ending("unsent")
STARTED = Ending("started")


@dataclass(slots=True, repr=False)
class AuditEntry:
    """The audit log's entry for one tool call."""

    bearer: Bearer | None
    tool: str | None
    outcome: str
    # `asked`, `confirmed` or `declined`, for a tool that needs confirmation.
    confirmation: str | None = None
    title: str | None = None
    # `method` and `path` are set only for a route's tool.
    method: str | None = None
    path: str | None = None
    # The names of the arguments that the model gave, never their values.
    fields: tuple[str, ...] = ()
    # The route's status, or the status with which the call was refused.
    status: int | None = None
    seconds: float | None = None
    writes: bool = False
    # Whether the tool was run.
    ran: bool = False

    # The rest is only for sign-in's activity log. `ending` is None for a tool that is not a route.
    ending: Ending | None = None
    # `fields` in words, the path's variables in words, and the record's name if the call has read it.
    labels: tuple[str, ...] = ()
    about: str = ""
    record_name: str | None = None
    # The id of this call's `started` entry, which this entry updates.
    started_id: str | None = None


# Receives each entry in addition to the log. It runs during the call, so it must not block.
AuditSink = Callable[[AuditEntry], None]


def log_call(entry: AuditEntry) -> None:
    if not audit_log.isEnabledFor(logging.INFO):
        return
    bearer = entry.bearer
    _log(
        bearer.caller.subject if bearer else None,
        bearer.caller.client_id if bearer else None,
        entry.tool,
        entry.outcome,
        confirmation=entry.confirmation,
        method=entry.method,
        path=entry.path and excerpt(entry.path, _MAX_PATH_CHARS),
        status=entry.status,
        seconds=entry.seconds and round(entry.seconds, 4),
        grant=bearer and bearer.grant,
        client_name=bearer and bearer.client_name,
    )


def log_refusal(caller: Caller | None, tool: str | None, outcome: str) -> None:
    """Logs a refusal that happens before any call is read, such as for an invalid token."""
    _log(caller.subject if caller else None, caller.client_id if caller else None, tool, outcome)


def audit_event(
    event: str,
    *,
    subject: str | None,
    client: str | None,
    client_name: str | None = None,
    grant: str | None = None,
    cause: str | None = None,
) -> None:
    """Logs a consent, a denial or the end of a grant. `event` becomes the entry's `outcome`."""
    _log(subject, client, None, event, grant=grant, client_name=client_name, cause=cause)


def _log(subject: str | None, client: str | None, tool: str | None, outcome: str, **details: object) -> None:
    fields = {"subject": subject, "client": client, "tool": tool and excerpt(tool), "outcome": excerpt(outcome)}
    shown = fields | {name: value for name, value in details.items() if value is not None}
    audit_log.info(" ".join(f"{name}=%r" for name in shown), *shown.values(), extra=_ATTRIBUTES | shown)
