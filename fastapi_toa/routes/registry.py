"""Reads the app's routes when they are first needed, and keeps the table that listing and calling share."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping

from fastapi.applications import FastAPI
from starlette.routing import BaseRoute

from ..compat import fastapi as fastapi_compat
from ..core.problems import ConfigurationError, Notice
from .operation import Operation
from .readers import Readers
from .reading import read_operations
from .selection import Choices, select
from .table import RouteTable

logger = logging.getLogger("fastapi_toa")


class Catalog:
    """The result of reading the app's routes: all operations, and those served as procedures and as tools."""

    def __init__(self, app: FastAPI, choices: Choices) -> None:
        self.routes = RouteTable(app)
        check_paths(self.routes, choices.own_paths)
        self.notices: list[Notice] = []
        operations = read_operations(self.routes, choices.header_arguments, self.notices.append)
        self.operations = select(operations, choices, self.notices.append)
        self.readers = Readers(self.operations, choices.read_scope)
        procedures = (
            [operation for operation in self.operations if operation.selected] if choices.serves_procedures else []
        )
        self.procedures = {operation.procedure: operation for operation in procedures}
        self.tools = {operation.tool.name: operation for operation in self.operations if operation.tool}
        self.has_search = choices.serves_tools and choices.search is not None
        self.built_in_tools = choices.built_in_tools if choices.serves_tools else ()
        self.served = [operation for operation in self.operations if operation.selected or operation.tool]
        self.served_at = {(operation.node, operation.method): operation for operation in self.served}
        self.methods = sorted({operation.method for operation in self.served})
        self.notices += (
            Notice("not-served", f"{operation} is not served: {operation.defect}.")
            for operation in self.operations
            if operation.defect
        )


# Checks each new Catalog before it is used. An inspection returns notices, or raises a ConfigurationError.
Inspection = Callable[[Catalog], Iterable[Notice] | None]


def check_paths(routes: RouteTable, own_paths: Mapping[str, str]) -> None:
    """Raises a ConfigurationError if the app has a route at a path that fastapi_toa serves."""
    for node in routes.walk():
        keyword = own_paths.get(node.template.rstrip("/"))
        if keyword == "mcp" and fastapi_compat.is_from_app_mcp(node.route):
            raise ConfigurationError(
                f"app.mcp() and include_toa both serve {node.template}. To have one server, remove app.mcp() and add "
                "its tools to include_toa(app).mcp, which is also a FastMCP server. To keep both, give one of them "
                "another path, as in app.mcp('/other-mcp') or include_toa(app, mcp='/api-mcp')."
            )
        if keyword and node.template.startswith("/.well-known/"):
            raise ConfigurationError(
                f"The app already serves {node.template}, where OAuth clients look for this endpoint's metadata. "
                "No setting moves that address. Remove or move the app's route, since include_toa serves that path; "
                "or serve the tools from an app of their own, on another host or mounted under a prefix."
            )
        if keyword and node.template:
            raise ConfigurationError(
                f"The app already serves {node.template}, which include_toa needs for {keyword}=. "
                f"Move that route, or give {keyword}= another value."
            )


class Registry:
    """An `Operation` for every route and method, served or not. Iterating reads the routes if needed."""

    def __init__(self, app: FastAPI, choices: Choices) -> None:
        self._app = app
        self._choices = choices
        self._inspections: list[Inspection] = []
        self._catalog: Catalog | None = None
        self._logged: set[Notice] = set()
        self._routes_at_start_up: list[BaseRoute] | None = None

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.current().operations)

    def __len__(self) -> int:
        return len(self.current().operations)

    def on_read(self, inspection: Inspection) -> None:
        self._inspections.append(inspection)

    def current(self) -> Catalog:
        """The latest Catalog. The first call reads the routes."""
        return self._catalog or self.read()

    def read_at_start_up(self) -> None:
        """Reads the routes unless they are unchanged. Some servers, such as Mangum, start the app for each request."""
        routes = list(fastapi_compat.route_objects(self._app.routes))
        known = self._routes_at_start_up
        if known is None or len(known) != len(routes) or any(map(operator.is_not, known, routes)):
            self.read()
            self._routes_at_start_up = routes

    def read(self) -> Catalog:
        catalog = Catalog(self._app, self._choices)
        for inspection in self._inspections:
            catalog.notices += inspection(catalog) or ()
        catalog.notices = list(dict.fromkeys(catalog.notices))
        self._catalog = catalog
        self._log(catalog)
        return catalog

    def _log(self, catalog: Catalog) -> None:
        for notice in catalog.notices:
            if notice not in self._logged:
                self._logged.add(notice)
                logger.warning("%s", notice.message)
        logger.info(
            "Serving %d procedures and %d tools. "
            "A proxy's rules for the paths of those routes do not apply to these calls.",
            len(catalog.procedures),
            len(catalog.tools),
        )
