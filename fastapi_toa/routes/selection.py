"""Decides which routes are procedures, which are tools, and which options each tool has."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from ..core.problems import ConfigurationError, Notice
from ..declarations import ToolDeclaration
from .inputs import with_raw_body
from .marks import declaration_of, function_key
from .names import NameClaim, tool_names
from .operation import Operation, Tool
from .options import SECRET_TYPES, as_json, check_options, question_fits
from .readers import Readers
from .sensitive import resets_many, secret_flags, sensitivity
from .signature import Signature

# Procedure names or a predicate. For a tool, `tool(...)` may stand in place of True.
Selection = Mapping[str, bool | ToolDeclaration] | Callable[[Operation], bool | ToolDeclaration | None]

_Options = dict[Operation, ToolDeclaration]
_Warn = Callable[[Notice], None]

# A function at more addresses than this tells them apart, as a proxy does, so one of them says nothing of the rest.
_MOST_ALIASES = 4


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The settings that decide what is read from an app, and what is served."""

    procedures: Selection
    tools: Selection
    search: Selection | None
    serves_procedures: bool
    serves_tools: bool
    header_arguments: frozenset[str]
    # The paths that no route may have, each with the keyword that asks for it.
    own_paths: Mapping[str, str]
    knows_people: bool
    has_secret_key: bool
    read_scope: str | None
    write_scope: str | None
    # Each a method and a path.
    never_tools: frozenset[tuple[str, str]] = frozenset()


@dataclass(kw_only=True)
class _Candidate:
    """A route that was chosen as a tool, while its options are settled. It becomes one unless it is `left_out`."""

    operation: Operation
    # As given for this address, and then with all that holds beside them.
    given: ToolDeclaration
    options: ToolDeclaration
    claim: NameClaim
    # Whether someone chose this very route, and gave this very route scopes. A function's rule for all does neither.
    is_named: bool
    has_own_scopes: bool
    withheld: frozenset[str] = frozenset()
    # The withheld flags that are fields of the record, which only an edit keeps.
    stored_flags: frozenset[str] = frozenset()
    left_out: str | None = None

    @property
    def read_only(self) -> bool:
        return self.operation.read_only if self.options.read_only is None else self.options.read_only

    @cached_property
    def signature(self) -> Signature:
        """Only a named route takes a body that it does not declare, since no rule can tell what that body may do."""
        operation = self.operation
        if self.is_named:
            return with_raw_body(operation.signature, operation.route, operation.method)
        return operation.signature

    def as_tool(self, tool: Tool | None = None) -> Operation:
        return replace(self.operation, read_only=self.read_only, signature=self.signature, tool=tool)


@dataclass(frozen=True)
class _Rules:
    """What was given for one address of a function, and bears on its other addresses."""

    operation: Operation = field(compare=False)
    restrictions: ToolDeclaration
    names_a_reader: bool
    # Its method, if it was marked as one that writes.
    writes_by: str | None

    @classmethod
    def of(cls, candidate: _Candidate) -> "_Rules":
        operation, given = candidate.operation, candidate.given
        writes_by = operation.method if given.read_only is False else None
        return cls(operation, given.restrictions(), isinstance(given.edit, str), writes_by)


def select(operations: list[Operation], choices: Choices, warn: _Warn) -> list[Operation]:
    """The same operations, with `tool`, `left_out` and `selected` filled in."""
    tools = _as_tools(operations, choices, warn)
    operations = [tools.get(operation, operation) for operation in operations]
    procedures = _chosen(operations, choices.procedures, "procedures")
    return [replace(operation, selected=operation in procedures) for operation in operations]


def _as_tools(operations: list[Operation], choices: Choices, warn: _Warn) -> dict[Operation, Operation]:
    candidates = list(_candidates(operations, choices))
    functions = {each: function_key(each.route) for each in operations}
    # One function may serve hundreds of routes, so the same rules are kept once.
    rules: dict[object, list[_Rules]] = defaultdict(list)
    for each in candidates:
        if (own := _Rules.of(each)) not in rules[functions[each.operation]]:
            rules[functions[each.operation]].append(own)
    password_functions = {functions[each] for each in operations if (each.method, each.path) in choices.never_tools}
    named = {each.operation for each in candidates if each.is_named}
    aliases: dict[object, list[Operation]] = defaultdict(list)
    for operation in operations:
        aliases[functions[operation], operation.method].append(operation)
    for each in candidates:
        if functions[each.operation] in password_functions:
            each.left_out = "it takes passwords for the sign-in page"
            if each.is_named:
                warn(Notice("password-route", f"{each.operation} takes passwords for sign-in, so it is no tool."))
        elif reason := _why_unsafe(each.operation, aliases[functions[each.operation], each.operation.method], named):
            each.left_out = reason
        else:
            _settle(each, rules[functions[each.operation]], choices, warn)
    _leave_out_resets(candidates, operations, choices)
    _leave_out_bulk_resets(candidates, operations, choices)

    offered = [each for each in candidates if not each.left_out]
    names = {}
    if choices.serves_tools:
        names = tool_names({each.operation: each.claim for each in offered}, with_search=choices.search is not None)
        if count := sum(1 for each in candidates if each.left_out and not each.is_named):
            message = (
                f"{count} of the routes that a function in tools= or search= picked {'is' if count == 1 else 'are'} "
                "left out as unsafe for an agent. `fastapi-toa inspect` says why. To offer one, name it."
            )
            warn(Notice("left-out", message))
    left_out = {each.operation: each.left_out for each in candidates}
    result = {}
    for operation in operations:
        if given := [each.restrictions for each in rules[functions[operation]]]:
            restrictions = reduce(ToolDeclaration.over, given)
            result[operation] = replace(operation, left_out=left_out.get(operation), restrictions=restrictions)
    for each in offered:
        tool = _tool(each, names[each.operation], choices) if choices.serves_tools else None
        result[each.operation] = each.as_tool(tool)
    return result


def _candidates(operations: list[Operation], choices: Choices) -> Iterator[_Candidate]:
    marks = ((each, declaration_of(each.route)) for each in operations if not each.defect)
    marked = {operation: declaration for operation, declaration in marks if declaration}
    picked = _chosen(operations, choices.tools, "tools", marked)
    searchable = _chosen(operations, choices.search or {}, "search", marked)
    sources = ((marked, False), (picked, callable(choices.tools)), (searchable, callable(choices.search)))
    for operation in operations:
        answers = [(source[operation], is_rule) for source, is_rule in sources if operation in source]
        if not answers:
            continue
        given = reduce(ToolDeclaration.over, (declaration for declaration, _ in answers))
        own = [declaration for declaration, is_rule in answers if not is_rule]
        claim = NameClaim(
            name=given.name,
            is_for_route=operation in marked and given.name == marked[operation].name,
            is_pinned=operation in marked or given.name is not None,
            is_listed=operation in marked or operation in picked,
        )
        yield _Candidate(
            operation=operation,
            given=given,
            options=given,
            claim=claim,
            is_named=bool(own) or given.name is not None,
            has_own_scopes=any(declaration.scopes for declaration in own),
        )


def _chosen(
    operations: list[Operation], selection: Selection, keyword: str, marked: Collection[Operation] = ()
) -> _Options:
    """A predicate is asked about a marked route even if that is hidden, so that a rule for all reaches it."""
    servable = [operation for operation in operations if not operation.defect]
    if callable(selection):
        answers = {each: selection(each) for each in servable if each.in_schema or each in marked}
    else:
        _check_names(selection, {operation.procedure for operation in operations}, keyword)
        answers = {each: selection.get(each.procedure) for each in servable}
    for operation, answer in answers.items():
        if isinstance(answer, dict) and not callable(selection):
            raise ConfigurationError(f"{keyword}= gives {operation} a dict. Give its options as tool(...).")
    return {
        operation: answer if isinstance(answer, ToolDeclaration) else ToolDeclaration()
        for operation, answer in answers.items()
        if answer
    }


def _check_names(names: Collection[str], known: set[str], keyword: str) -> None:
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else "A name looks like 'orders._id.GET'."
            raise ConfigurationError(f"{keyword}= names {name!r}, which is no route's procedure name. {hint}")


def _why_unsafe(operation: Operation, aliases: Sequence[Operation], named: Collection[Operation]) -> str | None:
    """Why a rule may not pick this route. `aliases` are all that run its function by its method."""
    if operation in named:
        return None
    if reason := sensitivity(operation):
        return reason
    for alias in aliases if len(aliases) <= _MOST_ALIASES else ():
        if alias is not operation and alias not in named and (reason := sensitivity(alias)):
            return f"it runs the function of {alias}, which is unsafe since {reason}"
    return None


def _leave_out_resets(candidates: Sequence[_Candidate], operations: Sequence[Operation], choices: Choices) -> None:
    """Leaves out each PUT that would reset a flag such as `is_secret`, which its model is not allowed to give."""
    if not (flagged := [each for each in candidates if each.stored_flags and not each.left_out]):
        return
    readers = Readers(operations, choices.read_scope)
    for each in flagged:
        reader = readers.for_edit(each.operation, _tool(each, "", choices))
        reset = each.stored_flags & {path[-1] for path in reader.unreadable} if reader else each.stored_flags
        if reset:
            each.left_out = f"it would reset {min(reset)!r}, which names secrets, and which no GET at its address gives"


def _leave_out_bulk_resets(candidates: Sequence[_Candidate], operations: Sequence[Operation], choices: Choices) -> None:
    """Leaves out each write of many records that resets what it is not given, where an edit changes one of them."""
    writes = [each for each in candidates if each.operation.method in ("PUT", "PATCH") and not each.left_out]
    singles = [each for each in writes if each.operation.path.rstrip("/").endswith("}")]
    others = [each for each in writes if not each.operation.path.rstrip("/").endswith("}")]
    ruled = [each for each in others if not each.is_named and each.options.edit is not False]
    pairs = [(many, one) for many in ruled for one in singles if resets_many(many.operation, one.operation)]
    if not pairs:
        return
    readers = Readers(operations, choices.read_scope)
    for many, one in pairs:
        is_edit = [bool(readers.for_edit(each.operation, _tool(each, "", choices))) for each in (many, one)]
        if is_edit == [False, True]:
            many.left_out = f"it may reset the fields that are left out of each record, which {one.operation} keeps"


def _settle(candidate: _Candidate, twins: Sequence[_Rules], choices: Choices, warn: _Warn) -> None:
    """Checks a candidate's options and completes them, or leaves it out. `twins` are its function's rules."""
    operation = candidate.operation
    check_options(
        candidate.as_tool(),
        candidate.given,
        knows_people=choices.knows_people or not choices.serves_tools,
        has_secret_key=choices.has_secret_key or not choices.serves_tools,
    )
    for twin in twins:
        if reason := _take_rules(candidate, twin):
            if candidate.is_named:
                raise ConfigurationError(f"{operation} cannot be a tool: {reason}. Mend that, or offer only one.")
            candidate.left_out = reason
            return
    if not candidate.is_named:
        flags = secret_flags(operation, candidate.options.fixed)
        if flags.unsafe:
            candidate.left_out = f"its argument {flags.unsafe!r} names secrets, and cannot be left to its default"
            return
        candidate.withheld, candidate.stored_flags = flags.withheld, flags.stored
        candidate.options = candidate.options.over(ToolDeclaration(fixed=flags.fixed))
    question = candidate.options.confirm
    if isinstance(question, str) and not question_fits(candidate.as_tool(), candidate.options):
        # It was written for other arguments. The title still asks.
        candidate.options = replace(candidate.options, confirm=bool(question))
    if _lets_a_reader_write(candidate, choices):
        candidate.left_out = "it writes, and needs no scope that an agent which only reads would lack"
        remedy = "Give it @tool(scopes=...), or set write_scope."
        warn(Notice("unscoped-write", f"{operation} is left out of the tools: {candidate.left_out}. {remedy}"))


def _lets_a_reader_write(candidate: _Candidate, choices: Choices) -> bool:
    if not choices.read_scope or choices.write_scope or candidate.read_only or candidate.has_own_scopes:
        return False
    return set(_scopes(candidate, choices)) <= {choices.read_scope}


def _take_rules(candidate: _Candidate, twin: _Rules) -> str | None:
    """Adds what was given for an address of the same function. Returns why that cannot hold here, if so."""
    options, rules = candidate.options, twin.restrictions
    shared = f"it runs the function of {twin.operation}"
    for name, value in rules.fixed.items():
        if name not in candidate.signature.by_tool_name:
            return f"{shared}, and has no argument {name!r} to fix as that does"
        if name not in candidate.given.fixed and options.fixed.get(name, value) != value:
            return f"{shared}, whose addresses fix {name!r} at different values"
    if twin.names_a_reader and options.edit is None and not (candidate.is_named or candidate.read_only):
        return f"{shared}, whose edit= names a reader for that address alone"
    if twin.writes_by == candidate.operation.method:
        rules = replace(rules, read_only=False)
    candidate.options = options.over(rules)
    return None


def _scopes(candidate: _Candidate, choices: Choices) -> tuple[str, ...]:
    """All that an agent needs. Scopes that come from another address only ever add to them."""
    scopes = [*candidate.operation.scopes, *candidate.given.scopes]
    if candidate.read_only:
        default = None if scopes else choices.read_scope
    else:
        default = None if candidate.has_own_scopes else choices.write_scope
    return tuple(dict.fromkeys(filter(None, (*scopes, *candidate.options.scopes, default))))


def _tool(candidate: _Candidate, name: str, choices: Choices) -> Tool:
    operation, options = candidate.operation, candidate.options
    idempotent = candidate.read_only or operation.method in ("PUT", "DELETE")
    title = options.title or operation.title
    question = options.confirm if isinstance(options.confirm, str) else title.replace("{", "{{").replace("}", "}}")
    return Tool(
        name=name,
        title=title,
        description=options.description or operation.description,
        destructive=not candidate.read_only and options.destructive is not False,
        idempotent=idempotent if options.idempotent is None else options.idempotent,
        scopes=_scopes(candidate, choices),
        person_only=options.person_only,
        listed=candidate.claim.is_listed,
        hide=options.hide,
        fixed={name: as_json(value) for name, value in options.fixed.items()},
        secret_arguments=frozenset(name for name, value in options.fixed.items() if isinstance(value, SECRET_TYPES)),
        withheld=candidate.withheld,
        fields=bool(options.fields or options.pick),
        output_schema=options.output_schema is not False,
        links=bool(options.links),
        open_world=options.open_world,
        question=question if options.confirm else None,
        preview=bool(options.preview),
        pick=bool(options.pick),
        edit=options.edit,
        reveal=options.reveal or (),
        name_is_pinned=candidate.claim.is_pinned,
    )
