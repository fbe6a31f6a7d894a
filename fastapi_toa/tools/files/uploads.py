"""Returns an upload link for a call that lacks a file, and the upload's result for a later call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.problems import Problem, invalid_argument
from ...routes.signature import FILE
from ..arguments import decode_json_text, route_arguments
from ..auth import AppAuth
from ..bind import bind_call
from ..catalog.definition import Definition
from ..confirm.confirmer import Confirmer
from ..confirm.question import build_question
from ..context import CallContext
from ..result.outcome import CallResult
from ..tool_call import ToolCall
from .links import FileCall, FileLink, FileLinks, file_call

# Stands in for each missing file while the other arguments are checked.
_SAMPLE_FILE = {"base64": "AA=="}
_UNKNOWN_UPLOAD = (
    "this upload id has expired, or does not belong to this tool. If the user did send the file, check whether it "
    "arrived. Leave this argument out to get a new link"
)
_DIFFERENT_ARGUMENTS = (
    "this upload belongs to a call with different arguments, and cannot be reused. Send the original arguments to get "
    "that call's result, or leave this argument out to get a new link"
)


async def upload_outcome(
    links: FileLinks, confirmer: Confirmer, auth: AppAuth, call: ToolCall
) -> CallResult | Problem | None:
    """Returns an earlier upload's result, or an upload link if a file is missing. None means that the call can run."""
    context, definition, bearer = auth.context, call.definition, auth.context.bearer
    assert bearer, "File links need sign-in."
    names = {file.name for file in definition.uploads}
    arguments = {
        name: decode_json_text(name, value) if name in names else value for name, value in call.arguments.items()
    }
    missing = []
    for file in definition.uploads:
        if file.key and not isinstance(arguments.get(file.name) or {}, dict):
            return None
        value = file.value_in(arguments)
        members = value if isinstance(value, list) else [value]
        ids = [member["upload"] for member in members if isinstance(member, dict) and member.get("upload")]
        if ids:
            link = await links.find(bearer, ids[0]) if isinstance(ids[0], str) else None
            if link is None or link.call.tool != definition.name or not link.call.files:
                return invalid_argument(file.name, _UNKNOWN_UPLOAD)
            if not _is_same_call(definition, arguments, link.call):
                return invalid_argument(file.name, _DIFFERENT_ARGUMENTS)
            return link.result or _unfinished_upload(link, await _offered_name(context, definition))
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
    question = await confirmer.add_preview(build_question(bound), auth, call, bound)
    stored_call = replace(file_call(bearer, context, call, question), arguments=arguments, files=missing)
    return _unfinished_upload(
        await links.add(bearer, stored_call), await _offered_name(context, definition), is_new=True
    )


async def _offered_name(context: CallContext, definition: Definition) -> str:
    """Returns the name by which the model can call this tool. The call may have come through another tool."""
    offered = await context.as_offered([definition])
    return (offered[0] if offered else definition).name


def _is_same_call(definition: Definition, arguments: Mapping[str, Any], stored_call: FileCall) -> bool:
    """Whether a call that asks for an upload's result has only arguments that the original call had."""
    given = {name: value for name, value in arguments.items() if name not in definition.result_arguments}
    for file in definition.uploads:
        given = file.put(given, None)
    return _is_subset(given, stored_call.arguments)


def _is_subset(given: Any, stored: Any) -> bool:
    if isinstance(given, dict):
        members = stored if isinstance(stored, dict) else {}
        return all(_is_subset(value, members.get(key)) for key, value in given.items())
    return given in (None, "", [], stored) or str(given) == str(stored)


def _is_empty(file: dict[str, Any]) -> bool:
    """Whether a file has no content. A host in strict mode sends every key of a file that the model left out."""
    return not file.get("base64") and file.keys() <= {*FILE["properties"], "upload"}


def _unfinished_upload(link: FileLink, name: str, *, is_new: bool = False) -> Problem:
    if link.state == "denied":
        detail = "The user chose not to upload the file, so nothing ran. Do not try again unless they ask."
        return Problem(403, detail, code="confirmation_declined")
    first_file = link.call.files[0]
    next_step = f'call {name} with {{"upload": "{link.id}"}} as {first_file.label} to get the result.'
    if link.state == "running":
        detail = f"The file has arrived, and the call is still running. In a moment, {next_step}"
    else:
        status = "This call needs a file, and has not run." if is_new else "The file has not been uploaded yet."
        detail = f"{status} Ask the user to open {link.url} and upload the file there. Then {next_step}"
    return Problem(428, detail, code="upload_required", members={"url": link.url, "upload": link.id})
