"""The audit log: one entry for each tool call, each refusal at the MCP endpoint, and each change to a grant."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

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
_LONGEST_PATH = 1000


@dataclass(slots=True, repr=False)
class AuditEntry:
    """What came of one tool call. `fields` are the names of the arguments that the model gave, and never values.

    `confirmation` is `asked`, `confirmed` or `declined`, on a tool that asks first. `method` and `path` are those
    of a route's tool, and `status` is the route's own, or that of our refusal. `ran` is whether the tool was run.
    """

    bearer: Bearer | None
    tool: str | None
    outcome: str
    confirmation: str | None = None
    title: str | None = None
    method: str | None = None
    path: str | None = None
    fields: tuple[str, ...] = ()
    status: int | None = None
    seconds: float | None = None
    writes: bool = False
    ran: bool = False


# Takes each entry beside the log, on the call's path. So it must not wait.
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
        path=entry.path and excerpt(entry.path, _LONGEST_PATH),
        status=entry.status,
        seconds=entry.seconds and round(entry.seconds, 4),
        grant=bearer and bearer.grant,
        client_name=bearer and bearer.client_name,
    )


def audit(caller: Caller | None, tool: str | None, outcome: str) -> None:
    """Records a refusal that comes before any call is read, such as that of a bad token."""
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
    """Records a consent, a denial or the end of a grant. The event is the entry's `outcome`."""
    _log(subject, client, None, event, grant=grant, client_name=client_name, cause=cause)


def _log(subject: str | None, client: str | None, tool: str | None, outcome: str, **details: object) -> None:
    fields = {"subject": subject, "client": client, "tool": tool and excerpt(tool), "outcome": excerpt(outcome)}
    shown = fields | {name: value for name, value in details.items() if value is not None}
    audit_log.info(" ".join(f"{name}=%r" for name in shown), *shown.values(), extra=_ATTRIBUTES | shown)
