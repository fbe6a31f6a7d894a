"""The result for a binary response: an image, audio or resource block, or an error if the file is too large."""

import base64
from typing import Any

from ...core import jsontext
from ...core.headers import is_text, media_type_of
from ...core.problems import Problem, excerpt
from ...invoke.invoker import mark_did_run
from ...invoke.response import RouteResult, parse_filename
from ...redact.mask import Masker
from ..query.errors import invalid_pick
from .errors import cannot_hide, does_not_fit, failed_result
from .outcome import CallResult, FileInfo, text_block
from .shaping import Shaping

# The images that model APIs accept. Any other kind would fail the whole conversation.
_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_MAX_FILENAME_LENGTH = 200


def binary_result(response: RouteResult, shaping: Shaping) -> CallResult:
    """Builds the result for a binary response. Raises a Problem if the file cannot be shown."""
    plan, masker = shaping.plan, shaping.redactor.masker
    content_type, content = response.value["content_type"], response.value["base64"]
    if shaping.redactor.hider:
        raise cannot_hide()
    if is_text(response.media_type):
        return _undecodable_text(content_type, response.disposition, shaping)
    if plan.promises_schema:
        raise does_not_fit(response, {})
    if plan.pick and plan.pick.is_query:
        media_type = excerpt(masker.text(media_type_of(content_type)))
        raise invalid_pick(
            None, f"the response is a file of type {media_type}, which cannot be queried. Leave out `pick`"
        )
    # `file_limit` stops most such files early. This file had a content type that looked like text.
    if plan.is_paged and len(content) > plan.limit:
        return file_too_large(content_type, response.disposition, shaping)

    media_type = media_type_of(content_type)
    blocks = [_content_block(_masked(content, masker), media_type, plan.definition.tool.name)]
    if filename := _filename(response.disposition, masker):
        blocks.append(text_block(jsontext.encode({"filename": filename, "content_type": media_type}).decode()))
    return CallResult([*blocks, *shaping.extra_blocks()])


def file_too_large(content_type: str, disposition: str, shaping: Shaping) -> CallResult:
    """The error for a file that does not fit a page. Its `file` is set if a user may download it instead."""
    detail = f"The response is a file of more than {shaping.plan.file_limit} bytes, which is too large for a result."
    problem = Problem(413, detail, code="result_too_large", members={"content_type": media_type_of(content_type)})
    return _file_not_shown(problem, content_type, disposition, shaping)


def _undecodable_text(content_type: str, disposition: str, shaping: Shaping) -> CallResult:
    """The error for a text that is not in its declared charset. As base64, it could be neither masked nor read."""
    detail = "The response is text that does not decode in its declared charset, or in UTF-8 if it declares none."
    problem = Problem(502, detail, code="unreadable_result", members={"content_type": media_type_of(content_type)})
    return _file_not_shown(problem, content_type, disposition, shaping)


def _file_not_shown(problem: Problem, content_type: str, disposition: str, shaping: Shaping) -> CallResult:
    operation = shaping.plan.definition.operation
    result = failed_result(mark_did_run(problem, operation), shaping)
    if operation.read_only and not shaping.redactor.hider:
        result.file = FileInfo(content_type, _filename(disposition, shaping.redactor.masker))
    return result


def _masked(content: str, masker: Masker) -> str:
    """Masks a base64 file if it is text. Raises a Problem if a binary file contains a known credential."""
    data = base64.b64decode(content)
    try:
        return base64.b64encode(masker.text(data.decode()).encode()).decode()
    except UnicodeDecodeError:
        if masker.contains_known_secret(data.decode("latin-1")):
            raise Problem(502, "The response is a file that contains a credential.", code="unreadable_result") from None
        return content


def _content_block(content: str, media_type: str, tool_name: str) -> dict[str, Any]:
    media_type = "image/jpeg" if media_type == "image/jpg" else media_type
    if media_type in _IMAGE_TYPES or media_type.startswith("audio/"):
        return {"type": media_type.partition("/")[0], "data": content, "mimeType": media_type}
    return {
        "type": "resource",
        "resource": {"uri": f"toa://result/{tool_name}", "mimeType": media_type, "blob": content},
    }


def _filename(disposition: str, masker: Masker) -> str | None:
    filename = parse_filename(disposition)
    return excerpt(masker.text(filename), _MAX_FILENAME_LENGTH) if filename else None
