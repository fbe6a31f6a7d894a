"""Imports the app that the command line names, and starts it for commands that need a running app."""

import asyncio
import importlib
import sys
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from operator import attrgetter
from typing import Any

from fastapi.applications import FastAPI
from starlette.types import Message

from ..assembly import Assembly, assembly_of
from ..core.problems import ConfigurationError
from ..plugin import include_toa
from ..routes.table import fastapi_inside
from .console import UsageError


def load(target: str, directory: str, *, previews_search: bool = False) -> tuple[Assembly, bool]:
    """Imports the app. Returns its assembly, and whether this function had to call `include_toa` itself."""
    module_name, _, attribute = target.partition(":")
    if not module_name or not attribute:
        raise UsageError(f"Name the app as MODULE:APP, such as main:app. {target!r} is not of that form.")
    sys.path.insert(0, directory)
    try:
        module = importlib.import_module(module_name)
    except ConfigurationError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            advice = "Give a dotted name with no .py, and run in the project's folder or pass --app-dir."
            raise UsageError(f"There is no module {module_name!r}. {advice}") from None
        raise UsageError(f"Importing {module_name} failed.\n{traceback.format_exc()}") from None
    try:
        app = fastapi_inside(attrgetter(attribute)(module))
    except AttributeError:
        app = None
    if app is None:
        apps = [f"{module_name}:{name}" for name, value in vars(module).items() if isinstance(value, FastAPI)]
        advice = (
            f"Try {' or '.join(apps)}." if apps else "If a factory builds the app, assign its result to a variable."
        )
        raise UsageError(f"{target} is not a FastAPI app. {advice}")
    is_preview = assembly_of(app) is None
    if is_preview:
        include_toa(app, search=(lambda operation: True) if previews_search else None)
    assembly = assembly_of(app)
    assert assembly
    return assembly, is_preview


@asynccontextmanager
async def run_lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    """Runs the app's lifespan as a server would, and yields the lifespan's state."""
    state: dict[str, Any] = {}
    to_app: asyncio.Queue[Message] = asyncio.Queue()
    from_app: asyncio.Queue[Message] = asyncio.Queue()
    to_app.put_nowait({"type": "lifespan.startup"})
    lifespan = asyncio.ensure_future(app({"type": "lifespan", "state": state}, to_app.get, from_app.put))
    lifespan.add_done_callback(lambda _: from_app.put_nowait({"type": "ended"}))
    if (await from_app.get())["type"] != "lifespan.startup.complete":
        (error,) = await asyncio.gather(lifespan, return_exceptions=True)
        raise error if isinstance(error, ConfigurationError) else UsageError(f"The app failed to start: {error!r}")
    try:
        yield state
    finally:
        to_app.put_nowait({"type": "lifespan.shutdown"})
        await lifespan
