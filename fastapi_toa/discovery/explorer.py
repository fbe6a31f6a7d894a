"""The explorer page. The files in static/ are inlined into one response, so the page needs no other paths."""

import html
import json
import logging
from functools import cache, cached_property
from string import Template
from typing import Any
from urllib.parse import urljoin, urlsplit

from fastapi.applications import FastAPI

from ..core import jsontext
from ..core.headers import csp_hash
from ..core.problems import Header
from ..routes.credentials import CURSOR_NAME_PATTERN, SECRET_INPUT_PATTERN, VARIABLE_NAME_PATTERN
from ..settings import Settings
from ..web.scripts import join_modules, read_static

logger = logging.getLogger("fastapi_toa")


class Explorer:
    """Renders the page and its headers. The page is served before any guard runs, so it names no app or routes."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    @property
    def app_title(self) -> str:
        """The page's heading, which reaches the page with a caller's list."""
        return self._app.title

    @cached_property
    def page(self) -> bytes:
        """The page without the app's password route."""
        return self._render(None)

    @cached_property
    def page_with_login(self) -> bytes:
        """The page with the app's password route, for the Sign in button."""
        return self._render(_password_login(self._app))

    def _render(self, login: dict[str, Any] | None) -> bytes:
        settings = self._settings
        config = {
            "rpc": settings.rpc,
            "mcp": settings.mcp,
            "discovery": settings.discovery,
            "oauth": settings.oauth is not None,
            "signIn": settings.oauth is not None and not isinstance(settings.oauth.issuer, str),
            "login": login,
            "hosts": json.loads(_read_static("hosts.json")),
            "secretNames": SECRET_INPUT_PATTERN,
            "secretVariables": f"{VARIABLE_NAME_PATTERN}$",
            "cursorNames": CURSOR_NAME_PATTERN,
        }
        parts = {
            "style": _read_static("page.css"),
            "script": _script(),
            "config": html.escape(jsontext.encode(config).decode()),
        }
        return Template(_read_static("page.html")).substitute(parts).encode()

    @cached_property
    def headers(self) -> list[Header]:
        policy = (
            f"default-src 'none'; script-src {csp_hash(_script())}; style-src {csp_hash(_read_static('page.css'))}; "
            "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
            "require-trusted-types-for 'script'"
        )
        return [
            (b"content-security-policy", policy.encode()),
            (b"x-content-type-options", b"nosniff"),
            (b"referrer-policy", b"same-origin"),
        ]


@cache
def _script() -> str:
    return join_modules("discovery/static/main.js")


def _read_static(name: str) -> str:
    return read_static(f"discovery/static/{name}")


def _password_login(app: FastAPI) -> dict[str, Any] | None:
    """Returns the path and scopes of the route that exchanges a username and password for a token.

    Anyone can load the page, so this reads only the OpenAPI document that the app already publishes.
    """
    if not app.openapi_url:
        return None
    try:
        document = app.openapi()
    except Exception:
        logger.warning("The explorer cannot look for a password scheme, since app.openapi() fails.", exc_info=True)
        return None
    form_posts = [
        path
        for path, methods in document.get("paths", {}).items()
        if "post" in methods and "application/json" not in methods["post"].get("requestBody", {}).get("content", {})
    ]
    for scheme in document.get("components", {}).get("securitySchemes", {}).values():
        flow = scheme.get("flows", {}).get("password")
        if flow and (path := _match_token_path(flow["tokenUrl"], form_posts)):
            return {"path": path, "scopes": flow.get("scopes", {})}
    return None


def _match_token_path(token_url: str, paths: list[str]) -> str | None:
    """Returns the longest path that the URL ends with, since the URL may start with a proxy's prefix.

    Returns None for a URL that names a host, because the page cannot reach other hosts.
    """
    url = urlsplit(urljoin("/", token_url))
    matching = [path for path in paths if path != "/" and url.path.rstrip("/").endswith(path.rstrip("/"))]
    return None if url.netloc else max(matching, key=len, default=None)
