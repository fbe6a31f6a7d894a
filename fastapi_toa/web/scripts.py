"""Joins a page's ES modules into one inline script, so that the page needs no build step and no other request."""

import posixpath
import re
from graphlib import TopologicalSorter
from importlib.resources import files

# An import or a re-export. Once the modules are joined, all their top-level names are in one scope.
_IMPORT = re.compile(r'^(?:import|export) \{[^}]*\} from "(\.[\w./-]+\.js)";\n', re.MULTILINE)


def read_static(path: str) -> str:
    """Reads a file by its path in the package, such as `discovery/static/page.css`."""
    return files("fastapi_toa").joinpath(path).read_text(encoding="utf-8")


def join_modules(entry: str) -> str:
    """Joins a module and all that it imports, in import order. No two of them may declare the same top-level name."""
    sources: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    pending = [entry]
    while pending:
        path = pending.pop()
        if path not in sources:
            sources[path], folder = read_static(path), posixpath.dirname(path)
            imports[path] = [posixpath.normpath(f"{folder}/{name}") for name in _IMPORT.findall(sources[path])]
            pending += imports[path]
    return "\n".join(_IMPORT.sub("", sources[path]) for path in TopologicalSorter(imports).static_order())
