"""`fastapi-toa check`: finds what can do harm, what hosts refuse, what is unclear, and what keeps sign-in from working.

A ConfigurationError has already been raised by the time the catalog exists.
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from fastapi import Depends
from fastapi.routing import APIRoute
from fastapi.security import APIKeyCookie, APIKeyQuery

from ..assembly import Assembly
from ..compat import fastapi as fastapi_compat
from ..listing.plan import Dependency, Planner
from ..routes import vocabulary
from ..routes.credentials import is_credential_name
from ..routes.names import default_name
from ..routes.operation import Operation
from ..routes.registry import Catalog
from ..routes.sensitive import sensitivity
from ..schema.paths import declared_fields
from ..schema.walk import Schema, own_types, reached_from
from ..signin.settings import SignIn
from ..tools.catalog.definition import Definition
from ..tools.catalog.tool_list import ToolList
from . import guesses
from .grants import missing_store_file
from .inspect import tool_list_of
from .report import Finding, Report, about, check_codes

# At about four bytes a token, 10,000 tokens of every conversation.
MOST_LIST_BYTES = 40_000

# The manual's page on the command gives the source of each host's limit.
_MOST_TOOLS = {"older Cursor": 40, "Windsurf": 100, "VS Code": 128, "Gemini": 512}
_CURSOR_NAME = 60
_USUAL_SERVER_NAME = 10
_ANNOTATIONS = frozenset({"title", "description", "default", "examples"})
_CLAUDE_SCHEMA, _LONGEST_DESCRIPTION = 16_384, 1024


async def run(assembly: Assembly, most_list_bytes: int, ignored: Collection[str]) -> Report:
    check_codes(ignored)
    catalog = assembly.registry.current()
    tool_list = await tool_list_of(assembly)
    tools = sorted(tool_list.routes.values(), key=lambda each: each.name)
    findings = [
        *(Finding(*notice, is_note=notice.code == "left-out") for notice in catalog.notices),
        *await _sign_in_faults(assembly, ignored),
        *_risks(tools, assembly.lister.planner, can_confirm=assembly.settings.secret_keys is not None),
        *_misfits(tools, catalog),
        *_host_limits(tool_list, most_list_bytes),
        *_wording(tools, catalog.operations),
    ]
    return Report(
        procedures=len(catalog.procedures),
        tools=len(tool_list.entries),
        searchable=sum(each.name not in tool_list.entries for each in tools),
        list_bytes=tool_list.list_bytes,
        findings=[each for each in findings if each.code not in ignored],
        ignored=sum(each.code in ignored for each in findings),
    )


def _risks(tools: Sequence[Definition], planner: Planner, *, can_confirm: bool) -> Iterator[Finding]:
    for each in tools:
        operation, tool = each.operation, each.tool
        route = operation.route
        if tool.question is None and (reason := sensitivity(operation)):
            yield about(each, "sensitive-route", f"may give an agent lasting access: {reason}")
        if each.resets_fields:
            yield about(each, "put-resets-fields", "is a PUT and no edit, so fields that a model leaves out are reset")
        if secrets := _secrets(each):
            yield about(each, "secret-in-result", "gives a model fields that look like secrets", secrets)
        plan = planner.plan(operation)
        if not (operation.read_only or tool.scopes or any(map(_asks_who_calls, plan.guards + plan.skipped))):
            yield about(each, "unguarded-write", "writes and has no guard")
        if tool.destructive and tool.question is None:
            may_read = operation.method == "POST" and route.status_code not in (201, 202, 204)
            if may_read and guesses.is_a_read(route.name, operation.path):
                yield about(each, "read-marked-destructive", "looks like a read, and is marked destructive")
            else:
                # An app with no secret_key has not taken up confirmation, and --strict does not force that on it.
                yield about(each, "unconfirmed-destructive", "is destructive and does not ask", is_note=not can_confirm)


def _misfits(tools: Sequence[Definition], catalog: Catalog) -> Iterator[Finding]:
    """Options that a route needs and lacks, or has and cannot use."""
    if catalog.has_search:
        message = "ChatGPT's directory does not take a server whose tools are reached through search="
        yield Finding("search-not-in-directory", message, is_note=True)
    for each in tools:
        operation, tool = each.operation, each.tool
        route = operation.route
        if tool.preview and catalog.readers.for_preview(operation) is None:
            yield about(each, "preview-without-reader", "has preview=True, and no GET gives its record")
        can_pick = operation.signature.by_tool_name.keys().isdisjoint(("pick", "fields"))
        if tool.listed and not tool.pick and can_pick and guesses.is_a_list(each.output.result_schema):
            yield about(each, "list-without-pick", "returns a list, which a model gets whole")
        if not tool.links and guesses.may_answer(route, 202):
            yield about(each, "accepted-without-links", "answers 202, and a model gets no Location or Retry-After")
        if tool.hide and (kinds := guesses.beside_json(route)):
            yield about(each, "hide-needs-json", f"hides fields, and declares {' and '.join(kinds)}")


def _secrets(definition: Definition) -> list[str]:
    """The result's fields that look like secrets, and that a model does not get as `[hidden]`."""
    found = []
    schema, is_text_masked = definition.output.result_schema, definition.tool.reveal is not True
    for field in declared_fields(schema, schema.get("$defs", {})):
        is_named = bool(field.path) and is_credential_name(field.path[-1])
        if is_named and any(_may_hold_a_secret(each, is_text_masked) for each in field.choices):
            found.append(".".join(field.path))
    return list(dict.fromkeys(found))


def _may_hold_a_secret(node: Schema, is_text_masked: bool) -> bool:
    """A model's own fields are judged one by one. Pydantic writes a SecretStr as stars."""
    is_starred = node.get("writeOnly") and node.get("format") == "password"
    is_harmless = is_starred or node.keys() & {"properties", "enum", "const"}
    return not is_harmless and bool(own_types(node) & ({"object"} if is_text_masked else {"string", "object"}))


def _asks_who_calls(dependency: Dependency) -> bool:
    """Stricter than a listing's rule, which also runs a dependency that reads a version or a language."""
    needs = dependency.needs
    has_credential = any(part in name for name in needs.headers for part in vocabulary.ACCESS_HEADER_PARTS)
    is_own = dependency.guard_mark or needs.scheme or needs.cookies or has_credential
    return is_own or any(_asks_who_calls(child) for _, child in dependency.children)


def _host_limits(tool_list: ToolList, most_list_bytes: int) -> Iterator[Finding]:
    """A searchable tool is held to none of these: its name and schema reach a model as text."""
    count = len(tool_list.entries)
    if passed := [f"{host} ({most})" for host, most in _MOST_TOOLS.items() if count > most]:
        yield Finding("too-many-tools", f"The tool list has {count} tools, over the limit of {', '.join(passed)}")
    if tool_list.list_bytes > most_list_bytes:
        largest = sorted(tool_list.entries.items(), key=lambda item: len(item[1]), reverse=True)
        yield Finding(
            "large-list",
            f"The tool list is {tool_list.list_bytes:,} bytes, over {most_list_bytes:,}, and a model reads it on every "
            "turn. Bytes for each tool:",
            details=[f"{len(entry):>8,}  {name}" for name, entry in largest],
        )
    routes = {each.name: each for each in tool_list.routes.values()}
    for name, entry in sorted(tool_list.entries.items()):
        tool = routes.get(name, name)
        if len(name) > _CURSOR_NAME - _USUAL_SERVER_NAME:
            fault = f"has a name of {len(name)} characters, and Cursor allows {_CURSOR_NAME} with the server's name"
            yield about(tool, "long-name", fault, is_note=len(name) <= _CURSOR_NAME)
        listed = json.loads(entry)
        if (length := len(listed.get("description") or "")) > _LONGEST_DESCRIPTION:
            fault = f"has a description of {length:,} characters, and some model APIs allow {_LONGEST_DESCRIPTION:,}"
            yield about(tool, "long-description", fault)
        yield from _in_arguments(tool, listed["inputSchema"])


def _in_arguments(tool: Definition | str, schema: Schema) -> Iterator[Finding]:
    if (length := len(json.dumps(schema, separators=(",", ":"), ensure_ascii=False))) >= _CLAUDE_SCHEMA:
        fault = (
            f"has an input schema of {length:,} characters, and Claude is reported to drop it from {_CLAUDE_SCHEMA:,}"
        )
        yield about(tool, "large-input-schema", fault)
    if "config" in schema.get("properties", ()):
        yield about(tool, "argument-named-config", "has an argument that LangChain takes for its own", ["config"])
    declared = declared_fields(schema, schema.get("$defs", {}))
    fields = [(".".join(field.path), field.choices) for field in declared if field.path]
    if enums := list(dict.fromkeys(path for path, choices in fields if any(map(_has_enum_beyond_text, choices)))):
        yield about(tool, "enum-not-text", "has enums with a number, a boolean or '', which Gemini refuses", enums)
    if untyped := list(dict.fromkeys(path for path, choices in fields if any(map(_takes_anything, choices)))):
        yield about(tool, "untyped-argument", "has arguments that take any value", untyped)
    if definitions := schema.get("$defs"):
        recursive = [name for name, each in definitions.items() if name in reached_from(each, definitions)]
        at_fault = recursive or list(definitions)
        arguments = schema.get("properties", {}).items()
        holders = [name for name, field in arguments if reached_from(field, definitions).intersection(at_fault)]
        fault = "has a recursive argument" if recursive else "has an argument that needs $ref"
        yield about(tool, "recursive-argument", f"{fault} ({', '.join(at_fault)})", holders)


def _has_enum_beyond_text(node: Schema) -> bool:
    return any(value == "" or isinstance(value, int | float) for value in node.get("enum", ()))


def _takes_anything(node: Schema) -> bool:
    return node.keys() <= _ANNOTATIONS


def _wording(tools: Sequence[Definition], operations: Sequence[Operation]) -> Iterator[Finding]:
    for each in tools:
        # With no description of its own, a tool is listed with its title as one.
        if not each.tool.description and each.description == each.tool.title:
            yield about(each, "no-description", "has no description")
        arguments = each.input_schema.get("properties", {})
        if bare := [name for name, schema in arguments.items() if not schema.get("description")]:
            yield about(each, "undescribed-argument", "has arguments with no description", bare)
    yield from _vague_titles(tools)
    yield from _unstable_names(tools, operations)


def _vague_titles(tools: Sequence[Definition]) -> Iterator[Finding]:
    by_title = defaultdict(list)
    for each in tools:
        by_title[each.title.casefold()].append(each)
    for _, sharing in sorted(by_title.items()):
        for each in sharing:
            if len(sharing) > 1:
                yield about(each, "vague-title", f"is one of {len(sharing)} tools with the title {each.title!r}")
            elif guesses.says_nothing(each.title):
                yield about(each, "vague-title", f"has the title {each.title!r}, which does not say of what")


def _unstable_names(tools: Sequence[Definition], operations: Sequence[Operation]) -> Iterator[Finding]:
    """Two tools that want one name both get another. It is only a note while no other route wants it."""
    by_name = defaultdict(list)
    for operation in operations:
        by_name[default_name(operation)].append(operation)
    for each in tools:
        operation, tool = each.operation, each.tool
        default = default_name(operation)
        if (
            not tool.listed
            or tool.name_is_pinned
            or tool.name not in (default, f"{default}_{operation.method.lower()}")
        ):
            continue
        if rivals := [other for other in by_name[default] if other.node is not operation.node]:
            yield about(each, "unstable-name", f"would be renamed if {rivals[0]} were listed too")
        elif not operation.route.operation_id:
            yield about(each, "unstable-name", "would be renamed if a function of that name were listed", is_note=True)


async def _sign_in_faults(assembly: Assembly, ignored: Collection[str]) -> list[Finding]:
    oauth = assembly.settings.oauth
    if not (assembly.sign_in and oauth and isinstance(oauth.issuer, SignIn)):
        return []
    found = list(_in_dependencies(oauth.issuer, is_exchanged=oauth.exchange is not None))
    database = assembly.sign_in.database
    if "signin-store-unusable" in ignored or database.is_in_memory:
        return found
    if file := missing_store_file(assembly):
        # Opening it would make it.
        return found + list(_in_folder(file.parent))
    try:
        notice = await database.check()
    finally:
        await database.close()
    return [*found, Finding(*notice)] if notice else found


def _in_dependencies(sign_in: SignIn, *, is_exchanged: bool) -> Iterator[Finding]:
    for keyword, call in (("subject", sign_in.subject), ("grantable", sign_in.grantable)):
        if call and any(fastapi_compat.needs_of(each).arguments for each in _with_all_beneath(call)):
            yield Finding("signin-needs-arguments", f"SignIn's {keyword} needs a body or a parameter, and gets none")
    if not any(_may_know_an_agent(each, is_exchanged=is_exchanged) for each in _with_all_beneath(sign_in.subject)):
        given = "a token and no cookie" if is_exchanged else "no token and no cookie"
        message = f"SignIn's subject reads nothing that names the person in an agent's call, which has {given}"
        yield Finding("signin-agent-unknown", message)


def _with_all_beneath(call: Callable[..., Any]) -> Iterator[fastapi_compat.Dependant]:
    route = APIRoute("/", lambda: None, dependencies=[Depends(call)])
    return fastapi_compat.walk_dependencies(fastapi_compat.dependant_of(route))


def _may_know_an_agent(dependant: fastapi_compat.Dependant, *, is_exchanged: bool) -> bool:
    if scheme := fastapi_compat.security_scheme_of(dependant):
        return is_exchanged and not isinstance(scheme, APIKeyCookie | APIKeyQuery)
    needs = fastapi_compat.needs_of(dependant)
    # One that takes the Request may read anything, and `current_caller` is such a one.
    return needs.request or (is_exchanged and bool(needs.headers))


def _in_folder(folder: Path) -> Iterator[Finding]:
    """One that is missing is among the catalog's notices."""
    if folder.is_dir() and not os.access(folder, os.W_OK):
        yield Finding("signin-store-unusable", f"SignIn's store is to be in {folder}, which cannot be written to")
