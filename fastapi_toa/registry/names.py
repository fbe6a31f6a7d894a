"""The names that an address or an argument gets in each form."""

import hashlib
import re
from collections.abc import Container

from ..declarations import TOOL_NAME

_LONGEST = 64


def procedure_name(method: str, path: str, *, keep_trailing_slash: bool) -> str:
    segments = path.split("/")[1:]
    if segments and not segments[-1] and not keep_trailing_slash:
        segments.pop()
    return ".".join([*map(_segment_name, segments), method])


def _segment_name(segment: str) -> str:
    if variable := re.fullmatch(r"\{(\w+)\}", segment):
        return f"_{variable[1]}"
    return re.sub("^_", "%5F", segment.replace("%", "%25").replace(".", "%2E"))


def tool_name_from_address(method: str, path: str, taken: Container[str] = ()) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", f"{method.lower()} {path}"))
    if TOOL_NAME.fullmatch(name) and name not in taken:
        return name
    digest = hashlib.sha256(f"{method} {path}".encode()).hexdigest()[:8]
    return f"{name[: _LONGEST - len(digest) - 1]}_{digest}"


def tool_argument_names(names: list[str]) -> list[str]:
    """Names that every model API takes. One that already fits is never changed."""
    fitting = {name for name in names if re.fullmatch(f"[A-Za-z0-9_]{{1,{_LONGEST}}}", name)}
    chosen: list[str] = []
    for name in names:
        if name not in fitting:
            stem = re.sub("[^A-Za-z0-9_]+", "_", name).strip("_")[: _LONGEST - 4] or "argument"
            name = unused(stem, {*fitting, *chosen})
        chosen.append(name)
    return chosen


def unused(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
