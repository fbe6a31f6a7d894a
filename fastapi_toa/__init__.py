"""Serve a FastAPI app's routes as JSON-RPC procedures and MCP tools."""

from fastapi.applications import FastAPI as _FastAPI

from .core.caller import Caller, current_caller
from .core.limits import Limits
from .core.problems import ConfigurationError
from .declarations import guard, tool
from .oauth.settings import OAuth, SignedToken, TokenExchange
from .plugin import Toa, include_toa
from .routes.operation import Operation
from .signin.declared import OAuthClient
from .signin.settings import SignIn

__all__ = [
    "Caller",
    "ConfigurationError",
    "Limits",
    "OAuth",
    "OAuthClient",
    "Operation",
    "SignIn",
    "SignedToken",
    "Toa",
    "TokenExchange",
    "current_caller",
    "guard",
    "include_toa",
    "tool",
]

_FastAPI.include_toa = include_toa  # type: ignore[attr-defined]
