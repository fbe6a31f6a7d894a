"""The audit step: one audit entry for each call of a route's tool. It also reports when a write begins and ends."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.audit import DONE, STARTED, UNSENT, AuditEntry, Ending
from ..core.problems import Problem, excerpt
from ..core.writes import Write
from ..invoke.invoker import RouteOutcome
from ..redact.mask import Masker
from ..routes.signature import Place
from ..values.paths import split_path
from .bind import BoundCall
from .catalog.definition import Definition
from .confirm.confirmer import Confirmation
from .confirm.snapshot import RecordChanged
from .context import CallContext
from .labels import action_title, argument_label, format_value, record_name
from .repeats import Repeats
from .result.outcome import CallResult, InputRequired, ToolOutcome
from .tool_call import ToolCall

# More fields than these are not stored, so they need no labels.
_MAX_LABELS = 51
_MAX_SHOWN_VARIABLE_LENGTH = 200


class CallAudit:
    """Collects what is learned about a call while it runs, and logs the entry when the call has its outcome."""

    __slots__ = (
        *("_call", "_context", "_ending", "_repeats", "_started_at", "_write"),
        *("bound", "confirmation", "is_open", "is_upload_lookup"),
    )

    def __init__(self, context: CallContext, call: ToolCall, repeats: Repeats) -> None:
        self._context = context
        self._call = call
        self._repeats = repeats
        self._started_at = time.monotonic()
        self._ending = UNSENT
        self._write: Write | None = None
        self.bound: BoundCall | None = None
        self.confirmation: Confirmation | None = None
        self.is_open = True
        # True if the call only returned an upload's link or result, and so sent no request of its own.
        self.is_upload_lookup = False

    def begin(self, write: Write) -> None:
        """Notes that the write is about to be sent."""
        self._write, self._ending = write, STARTED
        self._repeats.begin(write)
        if (entry := self._call.entry) and entry.ending is UNSENT:
            entry.ending = STARTED

    def note_response(self, response: RouteOutcome) -> None:
        if isinstance(response, Problem):
            self._ending = _ending_of(response)
        else:
            self._ending = Ending("failed") if self._write and response.reports_failure else DONE

    def log(self, outcome: ToolOutcome) -> None:
        if self.is_open and (self._write or self.confirmation or self._call.entry):
            if isinstance(outcome, RecordChanged):
                self._ending = Ending("unsent", 412)
            elif self._ending is STARTED:
                # An edit was stopped between its read and its write.
                self._ending = UNSENT
            self.close([self._ending])
        self.is_open = False
        if self._context.is_audited(writes=not self._call.definition.operation.read_only):
            status = None if isinstance(outcome, InputRequired) else outcome.status
            entry = self._entry(self._outcome_name(outcome), status, self._ending)
            if self.is_upload_lookup and isinstance(outcome, CallResult):
                entry.method, entry.path = None, None
            self._context.log(entry)

    def log_interruption(self) -> None:
        """For a call that was cancelled, or that crashed, before it had an outcome."""
        self.close([self._ending])
        if self._write:
            self._context.log(self._entry("started", self._ending.status, self._ending))

    def close(self, endings: Sequence[Ending]) -> None:
        """Tells those who follow the call how it ended: other callers, the approval page, and its list of `each`."""
        self.is_open = False
        if self._write:
            self._repeats.end(self._write, endings)
            # It refers back to this object, and that cycle would keep the arguments until garbage collection.
            self._write.make_entry = None
        if self.confirmation and self.confirmation.yes and self.confirmation.yes.settle:
            self.confirmation.yes.settle(endings, self._record_name())
        # If MCP middleware repeats an entry that succeeded, the success stands.
        if (entry := self._call.entry) and entry.ending.state != "done":
            entry.ending = endings[0]

    def started_entry(self) -> AuditEntry:
        return self._entry("started", None, STARTED)

    def _entry(self, outcome: str, status: int | None, ending: Ending) -> AuditEntry:
        definition, bound = self._call.definition, self.bound
        operation, given = definition.operation, bound.given if bound else self._call.arguments
        variables, fields = _path_variables(definition, given), dict(_fields(definition, given))
        texts = {definition.arguments[name].wire_name: str(value) for name, value in variables.items()}
        entry = AuditEntry(
            self._context.bearer,
            definition.name,
            outcome=outcome,
            confirmation=self.confirmation.status if self.confirmation else None,
            title=definition.title,
            method=operation.method,
            path=operation.fill_path(texts),
            fields=tuple(fields),
            status=status,
            seconds=time.monotonic() - self._started_at,
            writes=not operation.read_only,
            ran=ending.state != "unsent",
            ending=ending,
        )
        if self._context.sink and self._write:
            entry.started_id, entry.title = self._write.id, action_title(definition)
            entry.labels = tuple(argument_label(definition, path) for path in list(fields.values())[:_MAX_LABELS])
            entry.about = ", ".join(_describe_variable(definition, *variable) for variable in variables.items())
            entry.record_name = self._record_name()
        return entry

    def _record_name(self) -> str | None:
        """The record's name, if the call has read it, or its file link did."""
        if self.bound and self.bound.record:
            return record_name(self.bound.record.shown)
        return self._call.shown.record_name if self._call.shown else None

    def _outcome_name(self, outcome: ToolOutcome) -> str:
        confirmation = self.confirmation.status if self.confirmation else None
        if confirmation in ("asked", "declined"):
            return confirmation
        problem = outcome.problem if isinstance(outcome, CallResult) else outcome
        return problem.code if isinstance(problem, Problem) else confirmation or "ok"


def _ending_of(problem: Problem) -> Ending:
    if problem.has_succeeded:
        return DONE
    if problem.is_unsent:
        return UNSENT
    # A redirect may come after the write.
    return Ending("failed" if problem.may_have_written or problem.status < 400 else "refused", problem.status)


def _path_variables(definition: Definition, given: Mapping[str, Any]) -> dict[str, Any]:
    """The model's values for the path, by argument name. A fixed value may be a secret, so it is not among them."""
    names = {
        argument.wire_name: name for name, argument in definition.arguments.items() if argument.place is Place.PATH
    }
    values = Masker().value({variable: given.get(name) for variable, name in names.items()})
    return {names[variable]: value for variable, value in values.items() if type(value) in (str, int, float)}


def _describe_variable(definition: Definition, name: str, value: Any) -> str:
    shape = definition.operation.signature.shapes[name]
    text = format_value(value, shape, max_length=_MAX_SHOWN_VARIABLE_LENGTH, is_member=True)
    return f"{argument_label(definition, (name,))}: {excerpt(text, _MAX_SHOWN_VARIABLE_LENGTH)}"


def _fields(definition: Definition, given: Mapping[str, Any]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields the name and the path of each field that the model set, except path parameters.

    A body that is given whole counts as its fields, and `clear` and `text_edits` count as the fields that they name.
    """
    for name, value in given.items():
        argument = definition.arguments.get(name)
        option = definition.edit.options.get(name) if definition.edit else None
        if option:
            # If the call was refused, the value may be anything.
            entries = value if type(value) is list else ()
            paths = (entry.get("field") if type(entry) is dict else entry for entry in entries)
            yield from ((path, split_path(path) or (path,)) for path in paths if type(path) is str)
        elif argument and argument.place is Place.WHOLE_BODY and type(value) is dict:
            declared = definition.operation.signature.body_shape.fields
            if keys := [key for key in value if key in declared]:
                yield from ((key, (name, key)) for key in keys)
            else:
                yield name, (name,)
        elif not argument or argument.place is not Place.PATH:
            yield name, (name,)
