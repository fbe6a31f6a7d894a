"""The view's document, as an MCP resource. It is the same for every app and caller, and holds none of their data."""

import hashlib
import re
from functools import cache
from string import Template

from fastmcp.resources import TextResource

from ...web.scripts import join_modules, read_static

_STATIC = "mcp/result_view/static"
_ANY_RELEASE_URI = re.compile(r"ui://fastapi-toa/result-[0-9a-f]{16}\.html")


@cache
def _document() -> str:
    parts = {"style": read_static(f"{_STATIC}/view.css"), "script": join_modules(f"{_STATIC}/main.js")}
    return Template(read_static(f"{_STATIC}/view.html")).substitute(parts)


@cache
def view_uri() -> str:
    """Hosts cache a view by its URI, so the URI has a hash of the document."""
    return f"ui://fastapi-toa/result-{hashlib.sha256(_document().encode()).hexdigest()[:16]}.html"


def is_view_uri(uri: str) -> bool:
    """Also true for another release's URI, which a host keeps in old chats and in its copy of the tool list."""
    return _ANY_RELEASE_URI.fullmatch(uri) is not None


def view_resource(uri: str) -> TextResource:
    return TextResource(
        uri=uri,  # type: ignore[arg-type]
        name="result_view",
        title="Result view",
        description="Shows a result of show_result to the user. It holds no data, so a model need not read it.",
        mime_type="text/html;profile=mcp-app",
        text=_document(),
        # With no `csp`, the host allows the view no network access.
        meta={"ui": {"prefersBorder": True}},
    )
