"""The kinds of finding that `check` has, and its report as text and as JSON. A code stays the same in every release."""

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

MOST_SHOWN = 10

_FEWER_TOOLS = "List the few that are used most, and offer the rest with include_toa(search=...)."

# Each kind's remedy, in the order of the report: errors, what can do harm, what does not work, and wording.
_ERRORS = {
    "signin-needs-arguments": "Each of its parameters must be a dependency, a header or a cookie. Add Depends().",
    "signin-store-folder": "Make the folder, or give SignIn another store.",
    "signin-store-format": "Run the release that last used this store, or a later one.",
    "signin-store-unusable": "Correct the store's URL or its rights. If it is out of reach here, ignore this code.",
    "signin-without-https": "Hosts sign in only over https. Give OAuth the public https address as its resource.",
}
_HARM = {
    "procedures-not-chosen": "Give include_toa procedures= (True serves every route that is not hidden), or rpc=None.",
    "signin-store-beside-alembic": (
        "Give the store a schema or a file of its own. If include_name hides toa_*, ignore this code."
    ),
    "sensitive-route": "It was named, so no default keeps it from an agent. Remove it, or give it confirm=True.",
    "put-resets-fields": "Add a GET at its address, or name one that gives the record: @tool(edit='things._id.GET').",
    "secret-in-result": "A model may repeat what it reads. Hide each: @tool(hide=[...]). '**.name' covers any depth.",
    "unguarded-write": "Add a dependency that checks the caller. If middleware does that, ignore this code.",
    "unscoped-write": "Give it @tool(scopes=...), or set OAuth's write_scope.",
    "unconfirmed-destructive": "Give it @tool(confirm=True), which needs secret_key=, or else destructive=False.",
}
_FAULTS = {
    "signin-agent-unknown": "Let it also accept the token that OAuth(exchange=...) makes, or current_caller.",
    "signin-store-in-memory": "Give SignIn a file or PostgreSQL as its store.",
    "login-url-without-next": "Put {next} where the login page takes the address to return to.",
    "ungrantable-scope": "Give SignIn(grantable=...), or change what the scope implies.",
    "password-route": "Remove @tool from it, or take it out of tools=.",
    "openapi-fails": "Mend the app's openapi().",
    "not-served": "Remove the cause that each line names.",
    "left-out": "Name a route that an agent does need: with @tool, or in a list or mapping.",
    "guard-not-run": "Remove @guard(False) beneath it, or accept that its routes are listed to all.",
    "unmarked-dependency": "Mark it @guard or @guard(False).",
    "preview-without-reader": "Add a GET at its address, or remove preview=True.",
    "hide-needs-json": "Such a result is refused after the route has run. Answer with JSON, or remove hide=.",
    "list-without-pick": "Give it @tool(pick=True), so that a long list comes in pages that hosts take.",
    "too-many-tools": _FEWER_TOOLS,
    "large-list": f"{_FEWER_TOOLS} @tool(output_schema=False) shrinks one tool.",
    "large-input-schema": "Move the tool to search=, where its schema is folded, or give it a smaller model.",
    "long-description": "Give it a shorter one: @tool(description=...).",
    "long-name": "Give it a shorter one: @tool(name=...).",
    "argument-named-config": "Give the argument another name or an alias, or move the tool to search=.",
    "enum-not-text": "Make the values text, or use a plain number with bounds. One such schema can fail every tool.",
    "recursive-argument": "Clients that take only inline schemas refuse $ref. Flatten it, or move the tool to search=.",
    "untyped-argument": "Clients that want a type in every schema refuse that. Annotate it.",
    "read-marked-destructive": "Hosts ask before each call of it. If it changes nothing, give @tool(read_only=True).",
    "accepted-without-links": "Give it @tool(links=True), so that a model learns where the job is.",
    "search-not-in-directory": "To be listed there, offer each tool with @tool or tools=, and drop search=.",
}
_WORDING = {
    "unstable-name": "Hosts keep approvals by name. Pin it: tools={procedure: tool(name=...)}.",
    "vague-title": "People approve a call by its title. Give the route summary=, or the tool title=.",
    "no-description": "Give the function a docstring, which is all that tells a model when to use it.",
    "undescribed-argument": "Add description= to Path, Query or Field.",
}
REMEDIES = _ERRORS | _HARM | _FAULTS | _WORDING
_RANKS = {code: rank for rank, code in enumerate(REMEDIES)}


class Finding(NamedTuple):
    """One thing that `check` says. `fields` are the paths at fault, and `details` are lines beneath the message."""

    code: str
    message: str
    tool: str | None = None
    route: str | None = None
    fields: Sequence[str] = ()
    details: Sequence[str] = ()
    is_note: bool = False

    @property
    def remedy(self) -> str:
        return REMEDIES.get(self.code, "As each line says.")

    @property
    def level(self) -> Level:
        return "error" if self.code in _ERRORS else "note" if self.is_note else "warning"


def about(
    tool: Definition | str, code: str, fault: str, fields: Sequence[str] = (), *, is_note: bool = False
) -> Finding:
    """A finding about a tool. One that has no route is given by name."""
    name, route = (tool, None) if isinstance(tool, str) else (tool.name, str(tool.operation))
    subject = f"{name} ({route})" if route else name
    return Finding(code, f"{subject} {fault}", name, route, fields, is_note=is_note)


def check_codes(codes: Iterable[str]) -> None:
    for code in codes:
        if code not in REMEDIES:
            near = difflib.get_close_matches(code, REMEDIES, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"The codes are: {', '.join(sorted(REMEDIES))}."
            raise UsageError(f"--ignore names {code!r}, which is no code. {hint}")


@dataclass(frozen=True, kw_only=True)
class Report:
    """All findings. `tools` and `list_bytes` are those of `tools/list`, for a caller who may use everything."""

    procedures: int
    tools: int
    searchable: int
    list_bytes: int
    findings: Sequence[Finding]
    ignored: int

    def fails(self, *, strict: bool) -> bool:
        return any(each.level == "error" or (strict and each.level == "warning") for each in self.findings)

    def text(self, most: int | None) -> str:
        """With `most`, each list is cut to so many, and each kind of advice on wording is one line."""
        groups = self._groups()
        folded = [group for group in groups if most and group[0].code in _WORDING]
        whole = groups[: len(groups) - len(folded)]
        blocks = ["\n".join(_lines(group, most)) for group in whole]
        blocks.append("\n".join(map(_one_line, folded)))
        if sum(map(len, whole)) > MOST_SHOWN:
            # A long report scrolls past, and its end is what one sees.
            blocks.append("\n".join(f"{len(group):>5}  {group[0].level:<7}  {group[0].code}" for group in whole))
        return "\n\n".join(filter(None, [*blocks, self._summary()]))

    def document(self) -> dict[str, Any]:
        counts = Counter(each.level for each in self.findings)
        return {
            "procedures": self.procedures,
            "tool_list": {"tools": self.tools, "bytes": self.list_bytes},
            "searchable": self.searchable,
            **{f"{level}s": counts[level] for level in LEVELS},
            "ignored": self.ignored,
            "groups": list(map(_group_document, self._groups())),
        }

    def _groups(self) -> list[list[Finding]]:
        def kind(finding: Finding) -> tuple[int, str, int]:
            return _RANKS.get(finding.code, len(_ERRORS)), finding.code, LEVELS.index(finding.level)

        return [list(group) for _, group in groupby(sorted(self.findings, key=kind), kind)]

    def _summary(self) -> str:
        counts = Counter(each.level for each in self.findings)
        optional = {
            "searchable": self.searchable,
            "ignored": self.ignored,
            "notes": counts["note"],
            "errors": counts["error"],
        }
        middle = "".join(f"{name}: {count}, " for name, count in optional.items() if count)
        served = f"procedures: {self.procedures}, tools: {self.tools} ({self.list_bytes:,} bytes)"
        return f"{served}, {middle}warnings: {counts['warning']}"


def _lines(group: Sequence[Finding], most: int | None) -> Iterator[str]:
    first = group[0]
    yield f"{first.level}: {first.code} ({len(group)})"
    for finding in group[:most]:
        yield f"  {_message(finding, most)}"
        yield from (f"    {line}" for line in _cut(finding.details, most))
    if most and len(group) > most:
        yield f"  and {len(group) - most} more, which --all shows"
    yield f"  remedy: {first.remedy}"


def _one_line(group: Sequence[Finding]) -> str:
    first = group[0]
    others = f" (and {len(group) - 1} more, which --all shows)" if len(group) > 1 else ""
    return f"{first.level}: {first.code} ({len(group)}): {_message(first, 3)}{others}. {first.remedy}"


def _message(finding: Finding, most: int | None) -> str:
    return f"{finding.message}: {', '.join(_cut(finding.fields, most))}" if finding.fields else finding.message


def _cut(items: Sequence[str], most: int | None) -> Sequence[str]:
    return [*items[:most], f"and {len(items) - most} more"] if most and len(items) > most else items


def _group_document(group: Sequence[Finding]) -> dict[str, Any]:
    first = group[0]
    findings = [
        {
            "message": each.message,
            "tool": each.tool,
            "route": each.route,
            "fields": list(each.fields),
            "details": [line.strip() for line in each.details],
        }
        for each in group
    ]
    about_kind = {"code": first.code, "level": first.level, "count": len(group), "remedy": first.remedy}
    return about_kind | {"findings": findings}
