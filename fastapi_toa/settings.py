"""What `include_toa` was told, checked as far as it can be without reading the routes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from starlette.middleware import Middleware

from .headers import can_be_argument
from .problems import ConfigurationError

if TYPE_CHECKING:
    from .oauth.settings import OAuth
    from .registry.operation import Operation

    Selection = tuple[str, ...] | Callable[[Operation], bool]

_MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    """Bounds on what a caller may send, and on what is read from a route."""

    request_bytes: int = 4 * _MIB
    batch: int = 100
    tool_result_bytes: int = _MIB
    rpc_reply_bytes: int = 16 * _MIB
    stream_seconds: float = 30

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int | float) or not value > 0:
                raise ConfigurationError(f"Limits({field.name}={value!r}): give a number above zero.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    rpc: str | None
    mcp: str | None
    discovery: str | None
    procedures: Selection
    tools: Selection
    survey_path: str
    is_guard: Callable[[Any], bool | None] | None
    header_arguments: frozenset[str]
    oauth: OAuth | None
    instructions: str | None
    origins: frozenset[str]
    middleware: tuple[Middleware, ...]
    limits: Limits

    def __post_init__(self) -> None:
        for keyword in ("rpc", "mcp", "discovery", "survey_path"):
            path = getattr(self, keyword)
            if path is not None and (not path.startswith("/") or "{" in path):
                raise ConfigurationError(f"{keyword}={path!r}: give a literal path that starts with '/'.")
        paths = [path.rstrip("/") for path in (self.rpc, self.mcp, self.discovery) if path]
        if len(set(paths)) < len(paths):
            raise ConfigurationError("rpc=, mcp= and discovery= each need a path of their own.")
        if self.oauth and not self.mcp:
            raise ConfigurationError("oauth= guards the MCP endpoint, which mcp=None turns off. Drop one.")
        for name in self.header_arguments:
            if not can_be_argument(name):
                raise ConfigurationError(
                    f"header_arguments names {name!r}, which says who calls or how the request travels. "
                    "No argument may set it: remove it."
                )

    @property
    def own_paths(self) -> dict[str, str]:
        """Each path that we answer, without a trailing slash, and the keyword that asks for it."""
        views = {"rpc": self.rpc, "mcp": self.mcp, "discovery": self.discovery}
        paths = {path.rstrip("/"): keyword for keyword, path in views.items() if path}
        if self.oauth and self.mcp:
            paths |= dict.fromkeys(self.oauth.metadata_paths(self.mcp), "oauth")
        return paths
