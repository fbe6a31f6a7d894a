"""The audit step: one audit entry for each call of a route's tool."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.audit import AuditEntry
from ..core.problems import Problem
from ..invoke.invoker import RouteOutcome
from ..redact.mask import Masker
from ..routes.signature import Place
from .catalog.definition import Definition
from .context import CallContext
from .result.outcome import CallResult, InputRequired, ToolOutcome
from .tool_call import ToolCall


class CallAudit:
    """Collects what is learned about a call while it runs, and logs the entry when the call has its outcome."""

    __slots__ = ("_context", "_definition", "_reached_app", "_started_at", "confirmation", "given", "is_upload_lookup")

    def __init__(self, context: CallContext, call: ToolCall) -> None:
        self._context = context
        self._definition = call.definition
        self._started_at = time.monotonic()
        self._reached_app = False
        self.given = call.arguments
        self.confirmation: str | None = None
        # True if the call only returned an upload's link or result, and so sent no request of its own.
        self.is_upload_lookup = False

    def note_response(self, response: RouteOutcome) -> None:
        self._reached_app = not (isinstance(response, Problem) and response.is_unsent)

    def log(self, outcome: ToolOutcome) -> None:
        context, definition, operation = self._context, self._definition, self._definition.operation
        if not context.is_audited(writes=not operation.read_only):
            return
        entry = AuditEntry(
            context.bearer,
            definition.name,
            outcome=self._outcome_name(outcome),
            confirmation=self.confirmation,
            title=definition.title,
            method=operation.method,
            path=_path(definition, self.given),
            fields=tuple(dict.fromkeys(_field_names(definition, self.given))),
            status=None if isinstance(outcome, InputRequired) else outcome.status,
            seconds=time.monotonic() - self._started_at,
            writes=not operation.read_only,
            ran=self._reached_app,
        )
        if self.is_upload_lookup and isinstance(outcome, CallResult):
            entry.method, entry.path = None, None
        context.log(entry)

    def _outcome_name(self, outcome: ToolOutcome) -> str:
        if self.confirmation in ("asked", "declined"):
            return str(self.confirmation)
        problem = outcome.problem if isinstance(outcome, CallResult) else outcome
        return problem.code if isinstance(problem, Problem) else self.confirmation or "ok"


def _path(definition: Definition, given: Mapping[str, Any]) -> str:
    """The route's path with the model's values in it. A fixed value may be a secret, so its variable stays."""
    names = {
        argument.wire_name: name for name, argument in definition.arguments.items() if argument.place is Place.PATH
    }
    values = Masker().value({variable: given.get(name) for variable, name in names.items()})
    texts = {variable: str(value) for variable, value in values.items() if type(value) in (str, int, float)}
    return definition.operation.fill_path(texts)


def _field_names(definition: Definition, given: Mapping[str, Any]) -> Iterator[str]:
    """Yields the names of the fields that the model set, except path parameters.

    A body that is given whole counts as its fields, and `clear` and `text_edits` count as the fields that they name.
    """
    for name, value in given.items():
        argument = definition.arguments.get(name)
        option = definition.edit.options.get(name) if definition.edit else None
        if option:
            # If the call was refused, the value may be anything.
            entries = value if type(value) is list else ()
            paths = (entry.get("field") if type(entry) is dict else entry for entry in entries)
            yield from (path for path in paths if type(path) is str)
        elif argument and argument.place is Place.WHOLE_BODY and type(value) is dict:
            yield from [key for key in value if key in definition.operation.signature.body_shape.fields] or [name]
        elif not argument or argument.place is not Place.PATH:
            yield name
