"""Turns an app's routes into Operations, before anything is selected."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from fastapi.routing import APIRoute
from fastapi.security import APIKeyQuery
from starlette.convertors import Convertor, PathConvertor, StringConvertor

from ..compat import fastapi as fastapi_compat
from ..core.problems import Notice
from .inputs import read_signature
from .marks import declaration_of
from .names import procedure_name
from .openapi import Describer, Description
from .operation import Operation
from .outputs import UNKNOWN, OutputReader
from .signature import NO_ARGUMENTS
from .table import RouteNode, RouteTable

READ_ONLY_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "QUERY"})

# An operation's entry in the app's custom `openapi()`. Empty if the app has none, and None if the operation is hidden.
Documented = Mapping[str, Any] | None


def read_operations(
    root: RouteTable, header_arguments: Collection[str], warn: Callable[[Notice], None]
) -> list[Operation]:
    """Returns every operation, in the router's order. An operation that cannot be served has a `defect`."""
    describer, output_reader = Describer(), OutputReader()
    by_node: dict[RouteNode, list[Operation]] = {}
    for table in (root, *(node.mounted for node in root.walk() if node.mounted)):
        routes = {node: node.route for node in table.nodes if isinstance(node.route, APIRoute)}
        documented = _documentation_of(table, warn)
        descriptions = describer.describe(list(routes.values()))
        for (node, route), description in zip(routes.items(), descriptions, strict=True):
            by_node[node] = [
                _operation(node, route, method, description, documented(route, method), header_arguments, output_reader)
                for method in sorted(route.methods or ())
            ]
    return list(_with_procedure_names([operation for node in root.walk() for operation in by_node.get(node, ())]))


def _documentation_of(table: RouteTable, warn: Callable[[Notice], None]) -> Callable[[APIRoute, str], Documented]:
    if any(mounted.app.openapi_url is None for mounted in table.tables_from_root[1:]):
        return lambda route, method: None
    try:
        document = fastapi_compat.own_openapi(table.app)
    except Exception as error:
        message = (
            f"The app at {table.prefix or '/'} has its own openapi(), which raised {error!r}. "
            "A custom openapi() can hide routes, so all of this app's routes count as hidden until you fix it."
        )
        warn(Notice("openapi-fails", message))
        return lambda route, method: None

    def documented(route: APIRoute, method: str) -> Documented:
        if not route.include_in_schema:
            return None
        path = fastapi_compat.pattern_of(route).template
        return {} if document is None else document.get("paths", {}).get(path, {}).get(method.lower())

    return documented


def _operation(
    node: RouteNode,
    route: APIRoute,
    method: str,
    description: Description | Exception,
    documented: Documented,
    header_arguments: Collection[str],
    output_reader: OutputReader,
) -> Operation:
    dependencies = list(fastapi_compat.walk_dependencies(fastapi_compat.dependant_of(route)))
    schemes = map(fastapi_compat.security_scheme_of, dependencies)
    credential_keys = frozenset(scheme.model.name for scheme in schemes if isinstance(scheme, APIKeyQuery))
    declaration = declaration_of(route)
    read_only = declaration.read_only if declaration else None

    pattern, path = re.compile(""), node.template
    variables: dict[str, Convertor[Any]] = {}
    signature, output, spec = NO_ARGUMENTS, UNKNOWN, {}
    try:
        pattern, path, variables = fastapi_compat.compile_path(node.template)
        if isinstance(description, Exception):
            raise description
        signature = read_signature(
            description.with_styles_of(documented or {}), variables, header_arguments, credential_keys
        )
        output = output_reader.read(route, method, description)
        spec = description.operation
        defect = _shadowing_reason(node, method, path, variables.values())
    except Exception as error:
        defect = f"it cannot be described ({type(error).__name__}: {error})"
    return Operation(
        method=method,
        path=path,
        procedure="",
        title=spec.get("summary") or route.name,
        description=spec.get("description", ""),
        tags=tuple(dict.fromkeys(map(str, spec.get("tags", ())))),
        scopes=tuple(dict.fromkeys(scope for child in dependencies for scope in fastapi_compat.scopes_of(child))),
        read_only=method in READ_ONLY_METHODS if read_only is None else read_only,
        in_schema=documented is not None,
        deprecated=bool(spec.get("deprecated")),
        defect=defect,
        node=node,
        pattern=pattern,
        spanning_variables=frozenset(name for name, kind in variables.items() if isinstance(kind, PathConvertor)),
        credential_keys=credential_keys,
        signature=signature,
        output=output,
    )


def _shadowing_reason(node: RouteNode, method: str, path: str, convertors: Collection[Convertor[Any]]) -> str | None:
    """Names the earlier route that matches all of this route's requests, if any. The template is the sample path."""
    if any(type(convertor) is not StringConvertor for convertor in convertors):
        return None
    scope = {"type": "http", "method": method, "path": path, "root_path": "", "headers": [], "query_string": b""}
    matched = node.table.tables_from_root[0].resolve(scope)
    return (
        None if matched in (node, None) else f"the earlier route {matched.template or '/'} matches all of its requests"
    )


def _with_procedure_names(operations: list[Operation]) -> Iterator[Operation]:
    addresses = {(operation.method, operation.path) for operation in operations}
    owners: dict[str, Operation] = {}
    for operation in operations:
        exists_without_slash = (operation.method, operation.path[:-1]) in addresses
        name = procedure_name(operation.method, operation.path, keep_trailing_slash=exists_without_slash)
        owner = owners.setdefault(name, operation)
        clash = (
            None
            if owner is operation
            else f"the earlier route {owner.node.template} has the same procedure name, {name}"
        )
        yield replace(operation, procedure=name, defect=operation.defect or clash)
