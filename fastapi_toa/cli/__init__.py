"""The `fastapi-toa` command."""

from .main import main

__all__ = ["main"]
