"""Answers a call that lacks a file with an upload link, and a later call with that upload's result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.problems import Problem, invalid_argument
from ...routes.signature import FILE
from ..arguments import decoded, route_arguments
from ..bind import bind_call
from ..catalog.definition import Definition
from ..confirm.confirmer import Confirmer
from ..confirm.question import question_for
from ..context import CallContext
from ..result.outcome import CallResult
from ..session import Session
from ..tool_call import ToolCall
from .links import FileCall, FileLink, FileLinks, file_call

# Stands in for each missing file while the other arguments are checked.
_SAMPLE_FILE = {"base64": "AA=="}
_UNKNOWN_UPLOAD = (
    "names no upload of this tool, or one that has expired. If the person did send the file, check whether it "
    "arrived. Leave this out to get a new link"
)
_ANOTHER_CALL = (
    "names an upload for a call with other arguments, and a file serves one call. Give that call's arguments to get "
    "its result, or leave this out to get a new link"
)


async def upload_outcome(
    links: FileLinks, confirmer: Confirmer, session: Session, call: ToolCall
) -> CallResult | Problem | None:
    """What a call gets in place of running: an upload's result, or a link if it lacks a file. Otherwise None."""
    context, definition, bearer = session.context, call.definition, session.context.bearer
    assert bearer, "File links need sign-in."
    names = {file.name for file in definition.uploads}
    arguments = {name: decoded(name, value) if name in names else value for name, value in call.arguments.items()}
    missing = []
    for file in definition.uploads:
        if file.key and not isinstance(arguments.get(file.name) or {}, dict):
            return None
        value = file.value_in(arguments)
        members = value if isinstance(value, list) else [value]
        if ids := [member["upload"] for member in members if isinstance(member, dict) and member.get("upload")]:
            link = await links.find(bearer, ids[0]) if isinstance(ids[0], str) else None
            if link is None or link.call.tool != definition.name or not link.call.files:
                return invalid_argument(file.name, _UNKNOWN_UPLOAD)
            if not _repeats(definition, arguments, link.call):
                return invalid_argument(file.name, _ANOTHER_CALL)
            return link.result or _not_done(link, await _offered_name(context, definition))
        if all(member in (None, "") or (isinstance(member, dict) and _is_empty(member)) for member in members):
            missing.append(file)
    if not missing:
        return None

    with_samples = arguments
    for file in missing:
        arguments = file.put(arguments, None)
        with_samples = file.put(with_samples, [_SAMPLE_FILE] if file.is_list else _SAMPLE_FILE)
    # The call is checked with the samples, and the user is shown it without them.
    bound = replace(bind_call(definition, with_samples), given=route_arguments(definition, arguments))
    question = await confirmer.previewed(question_for(bound), session, call, bound)
    waiting = replace(file_call(bearer, context, call, question), arguments=arguments, files=missing)
    return _not_done(await links.add(bearer, waiting), await _offered_name(context, definition), is_new=True)


async def _offered_name(context: CallContext, definition: Definition) -> str:
    """The name by which the model can call this tool, which it may have reached through another tool."""
    offered = await context.as_offered([definition])
    return (offered[0] if offered else definition).name


def _repeats(definition: Definition, arguments: Mapping[str, Any], waiting: FileCall) -> bool:
    """Whether a call that asks for an upload's result gives only what that upload's call gave."""
    given = {name: value for name, value in arguments.items() if name not in definition.result_arguments}
    for each in definition.uploads:
        given = each.put(given, None)
    return _is_part_of(given, waiting.arguments)


def _is_part_of(given: Any, stored: Any) -> bool:
    if isinstance(given, dict):
        members = stored if isinstance(stored, dict) else {}
        return all(_is_part_of(value, members.get(key)) for key, value in given.items())
    return given in (None, "", [], stored) or str(given) == str(stored)


def _is_empty(file: dict[str, Any]) -> bool:
    """A host in strict mode sends each member of a file that its model left out."""
    return not file.get("base64") and file.keys() <= {*FILE["properties"], "upload"}


def _not_done(link: FileLink, name: str, *, is_new: bool = False) -> Problem:
    if link.state == "denied":
        detail = "The person chose not to upload the file, so nothing ran. Do not try again unless they ask."
        return Problem(403, detail, code="confirmation_declined")
    first = link.call.files[0]
    again = f'call {name} with {{"upload": "{link.id}"}} as {first.label} to get the result.'
    if link.state == "running":
        detail = f"The file has come, and its result is still awaited. In a moment, {again}"
    else:
        opening = "This call waits for its file, and has not run." if is_new else "The file is still awaited."
        detail = f"{opening} Ask the person to open {link.url} and upload the file there. Then {again}"
    return Problem(428, detail, code="upload_required", members={"url": link.url, "upload": link.id})
