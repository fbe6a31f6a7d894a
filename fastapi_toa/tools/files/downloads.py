"""Returns a download link in place of a file that is too large for the model."""

from dataclasses import replace

from ...core.problems import Problem
from ..auth import AppAuth
from ..bind import BoundCall
from ..confirm.question import build_question
from ..result.outcome import CallResult, error_result, json_result
from ..tool_call import ToolCall
from .links import FileLinks, file_call


async def download_link(
    links: FileLinks, auth: AppAuth, call: ToolCall, bound: BoundCall, too_large: CallResult
) -> CallResult:
    """Returns a result with the link, or the error `too_large` if no link can be made."""
    context, file = auth.context, too_large.file
    # A client would discard a link that does not fit the output schema.
    promises_schema = not call.is_through_search and call.definition.output.schema
    if file is None or context.bearer is None or promises_schema:
        return too_large
    try:
        stored_call = file_call(context.bearer, context, call, build_question(bound))
        link = await links.add(context.bearer, replace(stored_call, download=file))
    except Problem as problem:
        return error_result(problem)
    return json_result({"url": link.url, "content_type": file.content_type, "filename": file.filename})
