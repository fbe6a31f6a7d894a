"""`fastapi-toa check`: finds risky tools, tools that hosts reject, unclear wording, and mistakes in sign-in's set-up.

Mistakes that raise ConfigurationError have already stopped the command when the catalog was built.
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
from ..routes.sensitive import unsafe_reason
from ..schema.paths import declared_fields
from ..schema.walk import Schema, own_types, reached_from
from ..signin.settings import SignIn
from ..tools.catalog.definition import Definition
from ..tools.catalog.tool_list import ToolList
from . import guesses
from .grants import missing_store_file
from .inspect import full_tool_list
from .report import Finding, Report, check_codes, tool_finding

# At about four bytes per token, this adds 10,000 tokens to every conversation.
MAX_LIST_BYTES = 40_000

# docs/command-line.md gives the source of each host's limit.
_MAX_TOOLS = {"older Cursor": 40, "Windsurf": 100, "VS Code": 128, "Gemini": 512}
_CURSOR_MAX_NAME_LENGTH = 60
_TYPICAL_SERVER_NAME_LENGTH = 10
_CLAUDE_SCHEMA_LIMIT = 16_384
_MAX_DESCRIPTION_LENGTH = 1024

_ANNOTATIONS = frozenset({"title", "description", "default", "examples"})


async def run(assembly: Assembly, max_list_bytes: int, ignored: Collection[str]) -> Report:
    check_codes(ignored)
    catalog = assembly.registry.current()
    tool_list = await full_tool_list(assembly)
    tools = sorted(tool_list.routes.values(), key=lambda tool: tool.name)
    findings = [
        *(Finding(*notice, is_note=notice.code == "left-out") for notice in catalog.notices),
        *await _check_sign_in(assembly, ignored),
        *_check_confirmation(tools, can_confirm=assembly.settings.secret_keys is not None),
        *_check_updates(tools),
        *_check_risks(tools, assembly.lister.planner),
        *_check_options(tools, catalog),
        *_check_host_limits(tool_list, max_list_bytes),
        *_check_wording(tools, catalog.operations),
    ]
    return Report(
        procedures=len(catalog.procedures),
        tools=len(tool_list.entries),
        searchable=sum(tool.name not in tool_list.entries for tool in tools),
        list_bytes=tool_list.list_bytes,
        findings=[finding for finding in findings if finding.code not in ignored],
        ignored=sum(finding.code in ignored for finding in findings),
    )


def _check_confirmation(tools: Sequence[Definition], *, can_confirm: bool) -> Iterator[Finding]:
    """Finds destructive tools that do not ask the user first. A create erases nothing, so it need not ask."""
    for definition in tools:
        operation, tool = definition.operation, definition.tool
        if not tool.destructive or tool.question is not None or operation.effect == "create":
            continue
        if guesses.looks_like_read(operation):
            yield tool_finding(definition, "read-marked-destructive", "looks like a read, but is marked destructive")
            continue
        is_delete = operation.effect == "delete"
        message = f"{'deletes' if is_delete else 'may overwrite data'} without asking for confirmation"
        # An app without secret_key has not opted in to confirmation, and --strict should not force it to.
        yield tool_finding(
            definition, "unconfirmed-destructive", message, is_note=not can_confirm, loses_data=is_delete
        )


def _check_updates(tools: Sequence[Definition]) -> Iterator[Finding]:
    """Finds updates that cannot keep the fields which a model leaves out."""
    for definition in tools:
        edit = definition.edit
        if definition.resets_fields and definition.tool.edit is not False:
            message = "has no reader, so it cannot keep the fields that a model leaves out"
            yield tool_finding(definition, "put-resets-fields", message, loses_data=True)
        elif edit and edit.reader and (paths := [*edit.may_be_reset, *edit.newly_required]):
            fields = list(map(edit.dotted_path, paths))
            yield tool_finding(definition, "edit-cannot-keep", "cannot read back", fields, loses_data=True)


def _check_risks(tools: Sequence[Definition], planner: Planner) -> Iterator[Finding]:
    """Finds tools that can leak data, or give an agent too much access."""
    for definition in tools:
        operation, tool = definition.operation, definition.tool
        if tool.question is None and (reason := unsafe_reason(operation)):
            yield tool_finding(definition, "sensitive-route", f"is unsafe for an agent: {reason}")
        if secrets := _exposed_secrets(definition):
            message = "returns fields that look like secrets to a model"
            yield tool_finding(definition, "secret-in-result", message, secrets)
        plan = planner.plan(operation)
        if not (operation.read_only or tool.scopes or any(map(_reads_credential, plan.guards + plan.skipped))):
            yield tool_finding(definition, "unguarded-write", "writes and has no guard")


def _check_options(tools: Sequence[Definition], catalog: Catalog) -> Iterator[Finding]:
    """Finds options that a tool needs but lacks, or has but cannot use."""
    if catalog.has_search:
        message = "ChatGPT's directory reportedly does not accept a server whose tools are reached through search="
        yield Finding("search-not-in-directory", message, is_note=True)
    for definition in tools:
        operation, tool = definition.operation, definition.tool
        route = operation.route
        if tool.preview and catalog.readers.for_preview(operation) is None:
            message = "has preview=True, but no GET route returns its record"
            yield tool_finding(definition, "preview-without-reader", message)
        can_pick = operation.signature.by_tool_name.keys().isdisjoint(("pick", "fields"))
        if tool.listed and not tool.pick and can_pick and guesses.is_list_result(definition.output.result_schema):
            message = "returns a list, which a model gets in full however long it is"
            yield tool_finding(definition, "list-without-pick", message)
        if not tool.links and guesses.declares_status(route, 202):
            message = "responds with 202, but a model gets no Location or Retry-After"
            yield tool_finding(definition, "accepted-without-links", message)
        if tool.hide and (media_types := guesses.non_json_media_types(route)):
            message = f"has hide=, but its route can return {' and '.join(media_types)}"
            yield tool_finding(definition, "hide-needs-json", message)


def _exposed_secrets(definition: Definition) -> list[str]:
    """Returns the result's fields that look like secrets and are not masked as `[hidden]`."""
    paths = []
    schema, is_text_masked = definition.output.result_schema, definition.tool.reveal is not True
    for field in declared_fields(schema, schema.get("$defs", {})):
        has_secret_name = bool(field.path) and is_credential_name(field.path[-1])
        if has_secret_name and any(_may_hold_a_secret(choice, is_text_masked) for choice in field.choices):
            paths.append(".".join(field.path))
    return list(dict.fromkeys(paths))


def _may_hold_a_secret(node: Schema, is_text_masked: bool) -> bool:
    """Whether a value can show a secret. A model's fields are checked separately, and a SecretStr is sent as stars."""
    is_starred = node.get("writeOnly") and node.get("format") == "password"
    is_harmless = is_starred or node.keys() & {"properties", "enum", "const"}
    unmasked_types = {"object"} if is_text_masked else {"string", "object"}
    return not is_harmless and bool(own_types(node) & unmasked_types)


def _reads_credential(dependency: Dependency) -> bool:
    """Whether a dependency reads a credential.

    This is stricter than a listing, which also runs dependencies that read a version or language header.
    """
    needs = dependency.needs
    has_credential = any(part in name for name in needs.headers for part in vocabulary.ACCESS_HEADER_PARTS)
    reads_directly = dependency.guard_mark or needs.scheme or needs.cookies or has_credential
    return reads_directly or any(_reads_credential(child) for _, child in dependency.children)


def _check_host_limits(tool_list: ToolList, max_list_bytes: int) -> Iterator[Finding]:
    """Checks the tool list against hosts' limits. Searchable tools are exempt, since a model gets them as text."""
    count = len(tool_list.entries)
    if exceeded := [f"{host} ({limit})" for host, limit in _MAX_TOOLS.items() if count > limit]:
        yield Finding("too-many-tools", f"The tool list has {count} tools, over the limit of {', '.join(exceeded)}")
    if tool_list.list_bytes > max_list_bytes:
        largest = sorted(tool_list.entries.items(), key=lambda item: len(item[1]), reverse=True)
        yield Finding(
            "large-list",
            f"The tool list is {tool_list.list_bytes:,} bytes, over {max_list_bytes:,}, and a model reads it on every "
            "turn. Bytes for each tool",
            details=[f"{len(entry):>8,}  {name}" for name, entry in largest],
        )
    routes = {definition.name: definition for definition in tool_list.routes.values()}
    for name, entry in sorted(tool_list.entries.items()):
        tool = routes.get(name, name)
        if len(name) > _CURSOR_MAX_NAME_LENGTH - _TYPICAL_SERVER_NAME_LENGTH:
            message = (
                f"has a name of {len(name)} characters. "
                f"Cursor allows {_CURSOR_MAX_NAME_LENGTH}, including the server's name"
            )
            yield tool_finding(tool, "long-name", message, is_note=len(name) <= _CURSOR_MAX_NAME_LENGTH)
        listed = json.loads(entry)
        if (length := len(listed.get("description") or "")) > _MAX_DESCRIPTION_LENGTH:
            message = f"has a description of {length:,} characters. Some model APIs allow {_MAX_DESCRIPTION_LENGTH:,}"
            yield tool_finding(tool, "long-description", message)
        yield from _check_input_schema(tool, listed["inputSchema"])


def _check_input_schema(tool: Definition | str, schema: Schema) -> Iterator[Finding]:
    """Finds the parts of an input schema that some hosts reject."""
    length = len(json.dumps(schema, separators=(",", ":"), ensure_ascii=False))
    if length >= _CLAUDE_SCHEMA_LIMIT:
        message = (
            f"has an input schema of {length:,} characters. "
            f"Claude is reported to drop tools with {_CLAUDE_SCHEMA_LIMIT:,} or more"
        )
        yield tool_finding(tool, "large-input-schema", message)
    if "config" in schema.get("properties", ()):
        yield tool_finding(tool, "argument-named-config", "has an argument whose name LangChain reserves", ["config"])
    if enums := _field_paths(schema, _has_non_text_enum):
        message = "has enums with a number, a boolean or '', which Gemini refuses"
        yield tool_finding(tool, "enum-not-text", message, enums)
    if untyped := _field_paths(schema, _is_untyped):
        yield tool_finding(tool, "untyped-argument", "has arguments that take any value", untyped)
    if definitions := schema.get("$defs"):
        recursive = [name for name, model in definitions.items() if name in reached_from(model, definitions)]
        offending = recursive or list(definitions)
        arguments = schema.get("properties", {}).items()
        argument_names = [name for name, field in arguments if reached_from(field, definitions).intersection(offending)]
        message = "has a recursive argument" if recursive else "has an argument that needs $ref"
        yield tool_finding(tool, "recursive-argument", f"{message} ({', '.join(offending)})", argument_names)


def _field_paths(schema: Schema, matches: Callable[[Schema], bool]) -> list[str]:
    """Returns the path of each field, at any depth, that has a matching schema among its choices."""
    fields = declared_fields(schema, schema.get("$defs", {}))
    paths = [".".join(field.path) for field in fields if field.path and any(map(matches, field.choices))]
    return list(dict.fromkeys(paths))


def _has_non_text_enum(node: Schema) -> bool:
    return any(value == "" or isinstance(value, int | float) for value in node.get("enum", ()))


def _is_untyped(node: Schema) -> bool:
    return node.keys() <= _ANNOTATIONS


def _check_wording(tools: Sequence[Definition], operations: Sequence[Operation]) -> Iterator[Finding]:
    for definition in tools:
        # A tool without a description is listed with its title as the description.
        if not definition.tool.description and definition.description == definition.tool.title:
            yield tool_finding(definition, "no-description", "has no description")
        arguments = definition.input_schema.get("properties", {})
        if undescribed := [name for name, schema in arguments.items() if not schema.get("description")]:
            yield tool_finding(definition, "undescribed-argument", "has arguments with no description", undescribed)
    yield from _check_titles(tools)
    yield from _check_names(tools, operations)


def _check_titles(tools: Sequence[Definition]) -> Iterator[Finding]:
    by_title = defaultdict(list)
    for definition in tools:
        by_title[definition.title.casefold()].append(definition)
    for _, same_title in sorted(by_title.items()):
        for definition in same_title:
            if len(same_title) > 1:
                message = f"is one of {len(same_title)} tools with the title {definition.title!r}"
                yield tool_finding(definition, "vague-title", message)
            elif guesses.is_vague_title(definition.title):
                message = f"has the title {definition.title!r}, which does not say what it acts on"
                yield tool_finding(definition, "vague-title", message)


def _check_names(tools: Sequence[Definition], operations: Sequence[Operation]) -> Iterator[Finding]:
    """Finds tools that a name conflict would rename. This is only a note while no other route has the same name."""
    by_name = defaultdict(list)
    for operation in operations:
        by_name[default_name(operation)].append(operation)
    for definition in tools:
        operation, tool = definition.operation, definition.tool
        default = default_name(operation)
        has_default_name = tool.name in (default, f"{default}_{operation.method.lower()}")
        if not tool.listed or tool.name_is_pinned or not has_default_name:
            continue
        if conflicts := [other for other in by_name[default] if other.node is not operation.node]:
            yield tool_finding(definition, "unstable-name", f"would be renamed if {conflicts[0]} were listed too")
        elif not operation.route.operation_id:
            message = "would be renamed if another listed function had the same name"
            yield tool_finding(definition, "unstable-name", message, is_note=True)


async def _check_sign_in(assembly: Assembly, ignored: Collection[str]) -> list[Finding]:
    oauth = assembly.settings.oauth
    if not (assembly.sign_in and oauth and isinstance(oauth.issuer, SignIn)):
        return []
    findings = list(_check_sign_in_dependencies(oauth.issuer, is_exchanged=oauth.exchange is not None))
    database = assembly.sign_in.database
    if "signin-store-unusable" in ignored or database.is_in_memory:
        return findings
    if file := missing_store_file(assembly):
        # Opening the store would create the file.
        return findings + list(_check_store_folder(file.parent))
    try:
        notice = await database.check()
    finally:
        await database.close()
    return [*findings, Finding(*notice)] if notice else findings


def _check_sign_in_dependencies(sign_in: SignIn, *, is_exchanged: bool) -> Iterator[Finding]:
    for keyword, call in (("subject", sign_in.subject), ("grantable", sign_in.grantable)):
        if call and any(fastapi_compat.needs_of(dependant).arguments for dependant in _dependency_tree(call)):
            message = f"SignIn's {keyword} needs a body or a parameter, which sign-in does not send"
            yield Finding("signin-needs-arguments", message)
    dependants = _dependency_tree(sign_in.subject)
    if not any(_can_identify_agent(dependant, is_exchanged=is_exchanged) for dependant in dependants):
        credentials = "a token and no cookie" if is_exchanged else "no token and no cookie"
        message = f"SignIn's subject cannot identify the user in an agent's call, which has {credentials}"
        yield Finding("signin-agent-unknown", message)


def _dependency_tree(call: Callable[..., Any]) -> Iterator[fastapi_compat.Dependant]:
    route = APIRoute("/", lambda: None, dependencies=[Depends(call)])
    return fastapi_compat.walk_dependencies(fastapi_compat.dependant_of(route))


def _can_identify_agent(dependant: fastapi_compat.Dependant, *, is_exchanged: bool) -> bool:
    """Whether a dependency reads anything that an agent's call carries."""
    if scheme := fastapi_compat.security_scheme_of(dependant):
        return is_exchanged and not isinstance(scheme, APIKeyCookie | APIKeyQuery)
    needs = fastapi_compat.needs_of(dependant)
    # A dependency that takes the Request, such as `current_caller`, may read anything.
    return needs.request or (is_exchanged and bool(needs.headers))


def _check_store_folder(folder: Path) -> Iterator[Finding]:
    """Checks that the store's folder is writable. A missing folder is already among the catalog's notices."""
    if folder.is_dir() and not os.access(folder, os.W_OK):
        yield Finding("signin-store-unusable", f"SignIn cannot create its store, because {folder} is not writable")
