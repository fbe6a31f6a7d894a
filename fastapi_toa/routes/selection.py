"""Decides which routes are procedures, which are tools, and which options each tool has.

A route is "named" if it has `@tool`, or is in a list or mapping in `tools=` or `search=`. A function there is a "rule",
and so is `search=True`. A rule can match routes that the developer has not reviewed, so unsafe routes are left out.
"""

import difflib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

from ..core.problems import ConfigurationError, Notice
from ..declarations import ToolDeclaration
from .candidates import Candidate, SharedRules
from .marks import MAX_ALIASES, declaration_of, function_key
from .names import SEARCH_TOOLS, SHOW_TOOL, NameClaim, tool_names
from .operation import Operation, Tool
from .options import check_options, question_fits
from .readers import Readers
from .sensitive import asks_first, guarded_inputs, resets_many, unsafe_reason

# Procedure names or a predicate. For a tool, `tool(...)` can be given in place of True.
Selection = Mapping[str, bool | ToolDeclaration] | Callable[[Operation], bool | ToolDeclaration | None]

_Warn = Callable[[Notice], None]


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The settings that decide what is read from an app, and what is served."""

    procedures: Selection
    tools: Selection
    search: Selection | None
    # Whether `search=True` was given, so that deletes and sweeping writes ask the user first.
    confirms_by_default: bool
    has_views: bool
    serves_procedures: bool
    serves_tools: bool
    header_arguments: frozenset[str]
    # The paths that fastapi_toa serves and no route may have, each with the keyword that sets it.
    own_paths: Mapping[str, str]
    # Whether OAuth is set up, so that a token shows if an agent acts for a user.
    has_oauth: bool
    has_secret_key: bool
    read_scope: str | None
    write_scope: str | None
    # The method and path of each route that checks passwords for the sign-in page.
    password_routes: frozenset[tuple[str, str]] = frozenset()

    @property
    def built_in_tools(self) -> tuple[str, ...]:
        """The names of the tools that `search=` and `views=` add."""
        search_tools = SEARCH_TOOLS if self.search is not None else ()
        return (*search_tools, SHOW_TOOL) if self.has_views else search_tools


class _Function:
    """One endpoint function, which may serve several routes and methods."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        # The addresses that the developer did not name, each with `read_only` as its options give it.
        self.unnamed: list[Operation] = []
        # Has no duplicates, since one function may serve hundreds of routes.
        self.rules: list[SharedRules] = []
        self.checks_passwords = False
        # Whether `search=True` has the user confirm a call at any of the addresses, and therefore at all of them.
        self.asks_first = False


def select(operations: list[Operation], choices: Choices, warn: _Warn) -> list[Operation]:
    """Returns the same operations, with `tool`, `left_out` and `selected` filled in."""
    operations = _with_tools(operations, choices, warn)
    procedures = _chosen(operations, choices.procedures, "procedures")
    return [replace(operation, selected=operation in procedures) for operation in operations]


def _with_tools(operations: list[Operation], choices: Choices, warn: _Warn) -> list[Operation]:
    candidates = list(_candidates(operations, choices))
    functions = _functions(operations, candidates, choices)
    readers = Readers(operations, choices.read_scope)
    for candidate in candidates:
        operation, function = candidate.operation, functions[candidate.operation]
        if function.checks_passwords:
            candidate.left_out = "it takes passwords for the sign-in page"
            if candidate.is_named:
                warn(Notice("password-route", f"{operation} takes passwords for sign-in, so it cannot be a tool."))
        elif not candidate.is_named and (reason := _unsafe_reason(candidate.as_operation(), function)):
            candidate.left_out = reason
        else:
            _resolve_options(candidate, function.rules, choices, warn)
            if function.asks_first:
                _add_confirmation(candidate, readers)
    _leave_out_withheld_resets(candidates, readers)
    _leave_out_bulk_resets(candidates, readers)
    _leave_out_deprecated(candidates, functions)

    offered = [candidate for candidate in candidates if not candidate.left_out]
    tools = {}
    if choices.serves_tools:
        claims = {candidate.operation: candidate.claim for candidate in offered}
        names = tool_names(claims, choices.built_in_tools)
        tools = {candidate.operation: candidate.as_tool(names[candidate.operation]) for candidate in offered}
        _warn_of_left_out(candidates, warn)

    by_operation = {candidate.operation: candidate for candidate in candidates}
    return [
        _updated(operation, by_operation.get(operation), tools.get(operation), functions[operation])
        for operation in operations
    ]


def _updated(operation: Operation, candidate: Candidate | None, tool: Tool | None, function: _Function) -> Operation:
    """The operation with its tool. An operation that is not a tool gets its function's restrictions instead."""
    if candidate and not candidate.left_out:
        return candidate.as_operation(tool)
    if not function.rules:
        return operation
    restrictions = reduce(ToolDeclaration.over, (rules.restrictions for rules in function.rules))
    return replace(operation, left_out=candidate.left_out if candidate else None, restrictions=restrictions)


def _warn_of_left_out(candidates: Sequence[Candidate], warn: _Warn) -> None:
    count = sum(1 for candidate in candidates if candidate.left_out and not candidate.is_named)
    if count:
        message = (
            f"{count} of the routes that a rule in tools= or search= picked {'is' if count == 1 else 'are'} "
            "left out as unsafe or deprecated. Run `fastapi-toa inspect` to see why. To offer such a route anyway, "
            "add @tool to it, or list its procedure name in tools= or search=."
        )
        warn(Notice("left-out", message))


# What the developer chose


def _candidates(operations: list[Operation], choices: Choices) -> Iterator[Candidate]:
    """The routes that `@tool`, `tools=` or `search=` chose. Where options conflict, the earlier of those wins."""
    marked = {}
    for operation in operations:
        if not operation.defect and (declaration := declaration_of(operation.route)):
            marked[operation] = declaration
    listed = _chosen(operations, choices.tools, "tools", marked)
    searchable = _chosen(operations, choices.search or {}, "search", marked)
    sources = ((marked, False), (listed, callable(choices.tools)), (searchable, callable(choices.search)))
    for operation in operations:
        declarations = [source[operation] for source, _ in sources if operation in source]
        if not declarations:
            continue
        by_name = [source[operation] for source, is_rule in sources if operation in source and not is_rule]
        given = reduce(ToolDeclaration.over, declarations)
        claim = NameClaim(
            name=given.name,
            is_for_route=operation in marked and given.name == marked[operation].name,
            is_pinned=operation in marked or given.name is not None,
            is_listed=operation in marked or operation in listed,
        )
        yield Candidate(
            operation=operation,
            given=given,
            options=given,
            claim=claim,
            is_named=bool(by_name) or given.name is not None,
            has_own_scopes=any(declaration.scopes for declaration in by_name),
            read_scope=choices.read_scope,
            write_scope=choices.write_scope,
        )


def _chosen(
    operations: list[Operation], selection: Selection, keyword: str, marked: Collection[Operation] = ()
) -> dict[Operation, ToolDeclaration]:
    """The operations that the value of `keyword` chooses, each with its options."""
    if not callable(selection):
        _check_names(selection, {operation.procedure for operation in operations}, keyword)
    chosen = {}
    for operation in operations:
        if operation.defect:
            continue
        if callable(selection):
            # A rule also sees a hidden route that has `@tool`, so that options meant for every tool apply there.
            value = selection(operation) if operation.in_schema or operation in marked else None
        else:
            value = selection.get(operation.procedure)
            if isinstance(value, dict):
                raise ConfigurationError(f"{keyword}= maps {operation} to a dict. Pass its options as tool(...).")
        if value:
            chosen[operation] = value if isinstance(value, ToolDeclaration) else ToolDeclaration()
    return chosen


def _check_names(names: Collection[str], known: set[str], keyword: str) -> None:
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else "A name looks like 'orders._id.GET'."
            raise ConfigurationError(f"{keyword}= names {name!r}, but no route has that procedure name. {hint}")


def _functions(
    operations: Sequence[Operation], candidates: Sequence[Candidate], choices: Choices
) -> dict[Operation, _Function]:
    """Maps each operation to the function that it runs."""
    by_key: dict[object, _Function] = defaultdict(_Function)
    functions = {operation: by_key[function_key(operation.route)] for operation in operations}
    by_operation = {candidate.operation: candidate for candidate in candidates}
    for operation, function in functions.items():
        candidate = by_operation.get(operation)
        with_options = candidate.as_operation() if candidate else operation
        function.paths.add(operation.path)
        if not (candidate and candidate.is_named):
            function.unnamed.append(with_options)
        if choices.confirms_by_default and asks_first(with_options):
            function.asks_first = True
        if (operation.method, operation.path) in choices.password_routes:
            function.checks_passwords = True
    for candidate in candidates:
        function, rules = functions[candidate.operation], candidate.shared_rules()
        if rules not in function.rules:
            function.rules.append(rules)
    return functions


def _resolve_options(candidate: Candidate, shared_rules: Sequence[SharedRules], choices: Choices, warn: _Warn) -> None:
    """Checks a candidate's options and adds its function's rules, or leaves the candidate out."""
    operation = candidate.operation
    check_options(
        candidate.as_operation(),
        candidate.given,
        has_oauth=choices.has_oauth or not choices.serves_tools,
        has_secret_key=choices.has_secret_key or not choices.serves_tools,
    )
    for rules in shared_rules:
        if reason := candidate.conflict_with(rules):
            if candidate.is_named:
                raise ConfigurationError(
                    f"{operation} cannot be a tool: {reason}. "
                    "Make the options of these routes agree, or offer only one of the routes as a tool."
                )
            candidate.left_out = reason
            return
        candidate.add_rules(rules)
    if not candidate.is_named:
        guarded = guarded_inputs(candidate.as_operation(), candidate.options.fixed)
        if guarded.unsafe:
            candidate.left_out = guarded.unsafe
            return
        candidate.withheld, candidate.resettable = guarded.withheld, guarded.resettable
        candidate.options = candidate.options.over(ToolDeclaration(fixed=guarded.fixed))
    question = candidate.options.confirm
    if isinstance(question, str) and not question_fits(candidate.as_operation(), candidate.options):
        # The question was written for another address's arguments, so ask with the tool's title.
        candidate.options = replace(candidate.options, confirm=True)
    if candidate.is_unscoped_write:
        candidate.left_out = "it writes, but an agent with only the read scope could call it"
        remedy = "Add @tool(scopes=...) to the route, or set write_scope."
        warn(Notice("unscoped-write", f"{operation} is left out of the tools: {candidate.left_out}. {remedy}"))


def _add_confirmation(candidate: Candidate, readers: Readers) -> None:
    """Makes a tool ask first, with a preview if a GET returns its record. The developer's own options win."""
    has_reader = bool(candidate.options.edit or readers.for_preview(candidate.operation))
    candidate.options = candidate.options.over(ToolDeclaration(confirm=True, preview=has_reader))


# What a rule may not pick


def _unsafe_reason(operation: Operation, function: _Function) -> str | None:
    """The reason why a rule may not pick this route, or None if it may."""
    if reason := unsafe_reason(operation):
        return reason
    if len(function.paths) > MAX_ALIASES:
        return None
    for alias in function.unnamed:
        if _does_the_same(operation, alias) and (reason := unsafe_reason(alias)):
            return f"it runs the same function as {alias}, which is unsafe because {reason}"
    return None


def _does_the_same(operation: Operation, alias: Operation) -> bool:
    """Whether two addresses of a function do the same. A function with several methods at one path tells them apart."""
    if operation.path == alias.path:
        return False
    return operation.method == alias.method or not (operation.read_only or alias.read_only)


def _leave_out_deprecated(candidates: Sequence[Candidate], functions: Mapping[Operation, _Function]) -> None:
    """Leaves out each deprecated address of a function that is also offered at a current address."""
    offered = [candidate for candidate in candidates if not candidate.left_out]
    current: dict[_Function, list[Operation]] = defaultdict(list)
    for candidate in offered:
        if not candidate.operation.deprecated:
            current[functions[candidate.operation]].append(candidate.operation)
    for candidate in offered:
        others = current[functions[candidate.operation]]
        if candidate.operation.deprecated and not candidate.is_named and 0 < len(others) <= MAX_ALIASES:
            candidate.left_out = f"it is deprecated, and {others[0]} runs the same function"


def _leave_out_withheld_resets(candidates: Sequence[Candidate], readers: Readers) -> None:
    """Leaves out each update that would reset a field, such as `is_secret`, that a model is not allowed to set."""
    for candidate in candidates:
        reset = candidate.resettable
        if not reset or candidate.left_out:
            continue
        if reader := readers.for_edit(candidate.as_operation(), candidate.as_tool()):
            reset &= {path[-1] for path in reader.unreadable}
        if reset:
            candidate.left_out = f"it would reset {min(reset)!r}, which a model may not set and no reader returns"


def _leave_out_bulk_resets(candidates: Sequence[Candidate], readers: Readers) -> None:
    """Leaves out each bulk write that resets omitted fields, if an edit can change those records one at a time."""
    single_writes, bulk_writes = [], []
    for candidate in candidates:
        if candidate.left_out or candidate.operation.method not in ("PUT", "PATCH"):
            continue
        if candidate.operation.path.rstrip("/").endswith("}"):
            single_writes.append(candidate)
        elif not candidate.is_named and candidate.options.edit is not False:
            bulk_writes.append(candidate)
    for bulk, single in product(bulk_writes, single_writes):
        if not resets_many(bulk.operation, single.operation):
            continue
        bulk_reader = readers.for_edit(bulk.operation, bulk.as_tool())
        single_reader = readers.for_edit(single.operation, single.as_tool())
        if single_reader and not bulk_reader:
            bulk.left_out = f"it may reset each record's omitted fields, while {single.operation} keeps them"
