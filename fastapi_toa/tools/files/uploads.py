"""Returns an upload link for a call that lacks a file, and the upload's result for a later call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.problems import Problem, invalid_argument
from ...routes.signature import FILE
from ..arguments import decode_json_text, route_arguments
from ..auth import AppAuth
from ..bind import BoundCall, bind_call
from ..catalog.definition import Definition
from ..confirm.confirmer import Confirmer
from ..confirm.question import build_question
from ..context import CallContext
from ..labels import record_name
from ..requests import Requester
from ..result.outcome import CallResult, text_block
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
    links: FileLinks, requester: Requester, confirmer: Confirmer, auth: AppAuth, call: ToolCall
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
            return _earlier_upload(link, await _offered_name(context, definition))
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
    record = question.record_name if definition.tool.preview else await _record_name(requester, auth, bound)
    question = replace(question, record_name=record)
    stored_call = replace(file_call(bearer, context, call, question), arguments=arguments, files=missing)
    link = await links.add(bearer, stored_call)
    status = f"This call needs a file, and has not run. {_ask_user(link)}"
    return _upload_required(link, await _offered_name(context, definition), status)


async def _record_name(requester: Requester, auth: AppAuth, bound: BoundCall) -> str:
    """Reads the name of the record that the call's path points to. Empty if there is none, or the read fails."""
    read_plan = bound.definition.read_plan
    if read_plan is None or read_plan.reader.may_return_file or not bound.definition.operation.path_variables:
        return ""
    record = await requester.read_record(auth, bound)
    return "" if isinstance(record, Problem) else record_name(record.stored.shown) or ""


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


def _earlier_upload(link: FileLink, name: str) -> CallResult | Problem:
    """What the model is told about a link that it was given before."""
    if link.state == "denied":
        detail = "The user chose not to upload the file, so nothing ran. Do not try again unless they ask."
        return Problem(403, detail, code="confirmation_declined")
    if link.state == "running":
        status = (
            "The file has arrived, and the call has no result yet. If that lasts for minutes, the server may have "
            "stopped: check whether the file was saved before you ask for it again. In a moment,"
        )
        return _upload_required(link, name, status)
    if link.result is None:
        return _upload_required(link, name, f"The file has not been uploaded yet. {_ask_user(link)}")
    if link.state == "done":
        return link.result
    note = f"The upload was refused. The user can try again at {link.url}. Then {_next_step(link, name)}"
    return replace(link.result, content=[*link.result.content, text_block(note)])


def _upload_required(link: FileLink, name: str, status: str) -> Problem:
    detail = f"{status} {_next_step(link, name)}"
    return Problem(428, detail, code="upload_required", members={"url": link.url, "upload": link.id})


def _ask_user(link: FileLink) -> str:
    return f"Ask the user to open {link.url} and upload the file there. Then"


def _next_step(link: FileLink, name: str) -> str:
    return f'call {name} with {{"upload": "{link.id}"}} as {link.call.files[0].label} to get the result.'
