"""The findings of `check`, their remedies, and the report as text and as JSON. Codes are stable across releases."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

from ..tools.catalog.definition import Definition
from .console import UsageError

# An error fails the command, a warning fails it under --strict, and a note never does.
Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")

MAX_SHOWN = 10
_MAX_FIELDS_SHOWN = 5

_FEWER_TOOLS = "List only the most used tools, and offer the rest with include_toa(search=...)."

# The remedy for each code, in the order of the report: errors, data loss, risks, what does not work, and wording.
_ERRORS = {
    "signin-needs-arguments": (
        "Make each parameter of that function a dependency, a header or a cookie. A Depends() may be missing."
    ),
    "signin-store-folder": "Create the folder, or give SignIn another store.",
    "signin-store-format": "Upgrade fastapi_toa to the release that last used this store, or a later one.",
    "signin-store-unusable": (
        "Fix the store's URL or permissions. If this machine is not meant to reach it, ignore this code."
    ),
    "signin-without-https": "Hosts sign in only over https. Set OAuth(resource=...) to the public https URL.",
}
_DATA_LOSS = {
    "unconfirmed-destructive": (
        "Set @tool(confirm=True), which needs secret_key=. If the tool is not destructive, set destructive=False."
    ),
    "put-resets-fields": (
        "Name the GET that returns the record, as in @tool(edit='things._id.GET'). "
        "If the route keeps omitted fields by itself, set edit=False."
    ),
    "edit-cannot-keep": (
        "Return these fields from the reader, or name a GET that does with @tool(edit=...). "
        "If the route keeps omitted fields by itself, set edit=False."
    ),
}
# The headings of the lists with which the report leads.
_HEADINGS = {
    "unconfirmed-destructive": "deletes that do not ask",
    "put-resets-fields": "updates with no reader",
    "edit-cannot-keep": "fields that an edit cannot keep",
}
_RISKS = {
    "procedures-not-chosen": (
        "Pass procedures= to include_toa (True serves every route that is not hidden), or rpc=None."
    ),
    "signin-store-beside-alembic": (
        "Give the store its own schema or file. If Alembic's include_name skips toa_*, ignore this code."
    ),
    "sensitive-route": (
        "The route was selected by name, so no default excludes it. Remove the tool, or set confirm=True."
    ),
    "secret-in-result": (
        "A model may repeat what it reads. Hide these fields with @tool(hide=[...]). '**.name' matches at any depth."
    ),
    "unguarded-write": "Add a dependency that checks the caller. If middleware does that, ignore this code.",
    "unscoped-write": "Set @tool(scopes=...), or OAuth(write_scope=...).",
}
_NOT_WORKING = {
    "signin-agent-unknown": "Make subject also accept the token from OAuth(exchange=...), or depend on current_caller.",
    "signin-store-in-memory": "Set SignIn(store=...) to a SQLite file or a PostgreSQL database.",
    "login-url-without-next": "Put {next} in login_url, where the login page takes the URL to return to.",
    "ungrantable-scope": "Set SignIn(grantable=...), or change what the scope implies.",
    "password-route": "Remove @tool from the route, or take the route out of tools=.",
    "openapi-fails": "Fix the error in the app's openapi().",
    "not-served": "Fix the cause given on each line.",
    "left-out": "If an agent needs one of these routes, select it by name: with @tool, or in a list or mapping.",
    "guard-not-run": "Remove @guard(False) from the sub-dependency, or accept that the routes are listed for everyone.",
    "unmarked-dependency": "Mark the dependency @guard if it checks access, or @guard(False) if it does not.",
    "preview-without-reader": "Add a GET at the same path, or remove preview=True.",
    "hide-needs-json": "A result that is not JSON is refused after the route has run. Return JSON, or remove hide=.",
    "list-without-pick": "Set @tool(pick=True), so that a long list is split into pages that hosts accept.",
    "too-many-tools": _FEWER_TOOLS,
    "large-list": f"{_FEWER_TOOLS} @tool(output_schema=False) makes a single tool smaller.",
    "large-input-schema": "Use a smaller input model, or move the tool to search=, which folds large schemas.",
    "long-description": "Set a shorter description with @tool(description=...).",
    "long-name": "Set a shorter name with @tool(name=...).",
    "argument-named-config": "Give the argument another name or an alias, or move the tool to search=.",
    "enum-not-text": (
        "Use non-empty strings as values, or a plain number with bounds. One such schema can break every tool."
    ),
    "recursive-argument": (
        "Clients that accept only inline schemas reject $ref. Flatten the argument, or move the tool to search=."
    ),
    "untyped-argument": "Some clients reject a schema that has no type. Add a type annotation.",
    "read-marked-destructive": (
        "Hosts ask the user before each call. If the route changes nothing, set @tool(read_only=True)."
    ),
    "accepted-without-links": "Set @tool(links=True), so that a model gets the job's URL.",
    "search-not-in-directory": "To be listed there, offer each tool with @tool or tools=, and remove search=.",
}
_WORDING = {
    "unstable-name": "Hosts store approvals by tool name. Pin the name with tools={procedure: tool(name=...)}.",
    "vague-title": "Users approve a call by its title. Set summary= on the route, or title= on the tool.",
    "no-description": "Add a docstring to the function. Nothing else tells a model when to use the tool.",
    "undescribed-argument": "Add description= to Path, Query or Field.",
}
REMEDIES = _ERRORS | _DATA_LOSS | _RISKS | _NOT_WORKING | _WORDING
_RANKS = {code: rank for rank, code in enumerate(REMEDIES)}


class Finding(NamedTuple):
    """One error, warning or note from `check`."""

    code: str
    message: str
    tool: str | None = None
    route: str | None = None
    # The paths of the fields that have the problem.
    fields: Sequence[str] = ()
    # Extra lines to print below the message.
    details: Sequence[str] = ()
    is_note: bool = False
    # Whether an agent can lose a user's data this way.
    loses_data: bool = False

    @property
    def remedy(self) -> str:
        return REMEDIES.get(self.code, "Follow the advice on each line.")

    @property
    def level(self) -> Level:
        if self.code in _ERRORS:
            return "error"
        return "note" if self.is_note else "warning"

    @property
    def leads(self) -> bool:
        return self.loses_data or self.level == "error"


def tool_finding(
    tool: Definition | str,
    code: str,
    predicate: str,
    fields: Sequence[str] = (),
    *,
    is_note: bool = False,
    loses_data: bool = False,
) -> Finding:
    """Builds a finding about a tool. A tool that has no route is passed by name."""
    if isinstance(tool, str):
        return Finding(code, f"{tool} {predicate}", tool, None, fields, is_note=is_note, loses_data=loses_data)
    route = str(tool.operation)
    message = f"{tool.name} ({route}) {predicate}"
    return Finding(code, message, tool.name, route, fields, is_note=is_note, loses_data=loses_data)


def check_codes(codes: Iterable[str]) -> None:
    """Raises UsageError if `--ignore` was given an unknown code."""
    for code in codes:
        if code not in REMEDIES:
            similar = difflib.get_close_matches(code, REMEDIES, n=1)
            hint = f"Did you mean {similar[0]}?" if similar else f"The codes are: {', '.join(sorted(REMEDIES))}."
            raise UsageError(f"--ignore was given {code!r}, which is not a known code. {hint}")


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of `check`."""

    procedures: int
    # `tools` and `list_bytes` describe `tools/list` for a caller who may use every tool.
    tools: int
    searchable: int
    list_bytes: int
    findings: Sequence[Finding]
    ignored: int

    def fails(self, *, strict: bool) -> bool:
        return any(finding.level == "error" or (strict and finding.level == "warning") for finding in self.findings)

    def text(self, limit: int | None) -> str:
        """Formats the report. It leads with errors and data loss. With `limit`, any other code takes a single line."""
        leading = _groups(finding for finding in self.findings if finding.leads)
        others = _groups(finding for finding in self.findings if not finding.leads)
        blocks = ["\n".join(_format_group(group, limit)) for group in leading]
        if limit:
            blocks.append("\n".join(map(_format_folded_group, others)))
        else:
            blocks += ("\n".join(_format_group(group, None)) for group in others)
        return "\n\n".join(filter(None, [*blocks, self._summary()]))

    def document(self) -> dict[str, Any]:
        counts = Counter(finding.level for finding in self.findings)
        return {
            "procedures": self.procedures,
            "tool_list": {"tools": self.tools, "bytes": self.list_bytes},
            "searchable": self.searchable,
            **{f"{level}s": counts[level] for level in LEVELS},
            "ignored": self.ignored,
            "groups": list(map(_group_document, _groups(self.findings))),
        }

    def _summary(self) -> str:
        counts = Counter(finding.level for finding in self.findings)
        optional = {
            "searchable": self.searchable,
            "ignored": self.ignored,
            "notes": counts["note"],
            "errors": counts["error"],
        }
        middle = "".join(f"{name}: {count}, " for name, count in optional.items() if count)
        served = f"procedures: {self.procedures}, tools: {self.tools} ({self.list_bytes:,} bytes)"
        return f"{served}, {middle}warnings: {counts['warning']}"


def _groups(findings: Iterable[Finding]) -> list[list[Finding]]:
    def sort_key(finding: Finding) -> tuple[int, str, int]:
        return _RANKS.get(finding.code, len(_ERRORS)), finding.code, LEVELS.index(finding.level)

    return [list(group) for _, group in groupby(sorted(findings, key=sort_key), sort_key)]


def _format_group(group: Sequence[Finding], limit: int | None) -> Iterator[str]:
    first = group[0]
    heading = f": {_HEADINGS[first.code]}" if first.loses_data else ""
    yield f"{first.level}: {first.code} ({len(group)}){heading}"
    for finding in group[:limit]:
        yield f"  {_format_message(finding.message, finding.fields, limit and _MAX_FIELDS_SHOWN)}"
        yield from (f"    {line}" for line in _truncate(finding.details, limit))
    if limit and len(group) > limit:
        yield f"  and {len(group) - limit} more, which --all shows"
    yield f"  remedy: {first.remedy}"


def _format_folded_group(group: Sequence[Finding]) -> str:
    first = group[0]
    items = [*first.fields, *(" ".join(line.split()) for line in first.details)]
    example = _format_message(first.message.removesuffix("."), items, _MAX_FIELDS_SHOWN)
    others = f" (and {len(group) - 1} more, which --all shows)" if len(group) > 1 else ""
    return f"{first.level}: {first.code} ({len(group)}): {example}{others}. {first.remedy}"


def _format_message(message: str, items: Sequence[str], limit: int | None) -> str:
    return f"{message}: {', '.join(_truncate(items, limit))}" if items else message


def _truncate(items: Sequence[str], limit: int | None) -> Sequence[str]:
    if limit and len(items) > limit:
        return [*items[:limit], f"and {len(items) - limit} more"]
    return items


def _group_document(group: Sequence[Finding]) -> dict[str, Any]:
    first = group[0]
    findings = [
        {
            "message": finding.message,
            "tool": finding.tool,
            "route": finding.route,
            "fields": list(finding.fields),
            "details": [line.strip() for line in finding.details],
        }
        for finding in group
    ]
    header = {"code": first.code, "level": first.level, "count": len(group), "remedy": first.remedy}
    return header | {"findings": findings}
