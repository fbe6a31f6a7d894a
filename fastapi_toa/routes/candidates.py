"""A route that was chosen as a tool, and how its options combine with those of its function's other addresses."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from ..declarations import ToolDeclaration
from .inputs import with_raw_body
from .names import NameClaim, telling_title
from .operation import Operation, Tool
from .options import SECRET_TYPES, as_json
from .signature import Signature


@dataclass(frozen=True)
class SharedRules:
    """The options given for one address of a function that also apply at the function's other addresses."""

    # The address for which the options were given.
    operation: Operation = field(compare=False)
    restrictions: ToolDeclaration
    # Whether `edit=` has the procedure name of a GET.
    names_a_reader: bool
    # The address's method, if it was given `read_only=False`.
    write_method: str | None


@dataclass(kw_only=True)
class Candidate:
    """A route that was chosen as a tool. The route becomes a tool unless it is `left_out`."""

    operation: Operation
    # The options given for this address.
    given: ToolDeclaration
    # The given options, plus the shared rules and the fixed secret flags once those are added.
    options: ToolDeclaration
    claim: NameClaim
    # Whether the developer chose this route by name, and not only through a function in `tools=` or `search=`.
    is_named: bool
    # Whether the developer gave scopes to this route itself, and not only through such a function.
    has_own_scopes: bool
    # The app's default scopes.
    read_scope: str | None
    write_scope: str | None
    # The inputs, such as `include_secrets` and `permissions`, that a model may not set.
    withheld: frozenset[str] = frozenset()
    # The withheld fields that the route resets, unless an edit sends their stored values back.
    resettable: frozenset[str] = frozenset()
    left_out: str | None = None

    @property
    def read_only(self) -> bool:
        return self.operation.read_only if self.options.read_only is None else self.options.read_only

    @cached_property
    def signature(self) -> Signature:
        """The tool's inputs. Only a named route accepts an undeclared body, since such a body could do anything."""
        operation = self.operation
        if self.is_named:
            return with_raw_body(operation.signature, operation.route, operation.method)
        return operation.signature

    @property
    def scopes(self) -> tuple[str, ...]:
        """All the scopes that an agent needs. Scopes from another address add to a default, and never replace it."""
        scopes = [*self.operation.scopes, *self.given.scopes]
        if self.read_only:
            default = None if scopes else self.read_scope
        else:
            default = None if self.has_own_scopes else self.write_scope
        return tuple(dict.fromkeys(filter(None, (*scopes, *self.options.scopes, default))))

    @property
    def is_unscoped_write(self) -> bool:
        """Whether the route writes, and an agent with only the read scope could call it."""
        if not self.read_scope or self.write_scope or self.read_only or self.has_own_scopes:
            return False
        return set(self.scopes) <= {self.read_scope}

    def shared_rules(self) -> SharedRules:
        write_method = self.operation.method if self.given.read_only is False else None
        return SharedRules(self.operation, self.given.restrictions(), isinstance(self.given.edit, str), write_method)

    def conflict_with(self, rules: SharedRules) -> str | None:
        """The reason why these rules cannot apply at this address, or None if they can."""
        shared = f"it runs the same function as {rules.operation}"
        for name, value in rules.restrictions.fixed.items():
            if name not in self.signature.by_tool_name:
                return f"{shared}, but has no argument {name!r}, which that route fixes"
            if name not in self.given.fixed and self.options.fixed.get(name, value) != value:
                return f"{shared}, and that function's routes fix {name!r} at different values"
        if rules.names_a_reader and self.options.edit is None and not (self.is_named or self.read_only):
            return f"{shared}, whose edit= names a GET that applies only to that route"
        return None

    def add_rules(self, rules: SharedRules) -> None:
        restrictions = rules.restrictions
        if rules.write_method == self.operation.method:
            restrictions = replace(restrictions, read_only=False)
        self.options = self.options.over(restrictions)

    def as_operation(self, tool: Tool | None = None) -> Operation:
        return replace(self.operation, read_only=self.read_only, signature=self.signature, tool=tool)

    def as_tool(self, name: str = "") -> Tool:
        operation, options = self.operation, self.options
        idempotent = self.read_only or operation.method in ("PUT", "DELETE")
        title = options.title or operation.title
        question = options.confirm or None
        if question is True:
            question = telling_title(title, operation).replace("{", "{{").replace("}", "}}")
        return Tool(
            name=name,
            title=title,
            description=options.description or operation.description,
            destructive=not self.read_only and options.destructive is not False,
            idempotent=idempotent if options.idempotent is None else options.idempotent,
            scopes=self.scopes,
            person_only=options.person_only,
            listed=self.claim.is_listed,
            hide=options.hide,
            fixed={key: as_json(value) for key, value in options.fixed.items()},
            secret_arguments=frozenset(key for key, value in options.fixed.items() if isinstance(value, SECRET_TYPES)),
            withheld=self.withheld,
            fields=bool(options.fields or options.pick),
            output_schema=options.output_schema is not False,
            links=bool(options.links),
            open_world=options.open_world,
            question=question,
            preview=bool(options.preview),
            pick=bool(options.pick),
            edit=options.edit,
            reveal=options.reveal or (),
            name_is_pinned=self.claim.is_pinned,
        )
