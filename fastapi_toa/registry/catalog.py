"""The registry: reads the app late, once, and keeps the one table that listing and calling share."""

import logging
from collections.abc import Iterator

from fastapi.applications import FastAPI

from ..problems import ConfigurationError
from ..settings import Settings
from .guards import Planner, doubts_about
from .operation import Operation
from .reading import read_operations
from .routing import RouteTable
from .selection import select

logger = logging.getLogger("fastapi_toa")


class Catalog:
    """One reading of the app."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self.routes = RouteTable(app)
        _check_paths(self.routes, settings)
        warnings: list[str] = []
        operations = read_operations(self.routes, settings.header_arguments, warnings.append)
        self.operations = select(operations, settings)
        self.procedures = {each.procedure: each for each in self.operations if each.selected and settings.rpc}
        self.tools = {each.tool.name: each for each in self.operations if each.tool}
        self.served = [each for each in self.operations if each.selected or each.tool]
        self.served_at = {(each.site, each.method): each for each in self.served}
        self.methods = sorted({each.method for each in self.served})
        self.planner = Planner(settings.is_guard, settings.header_arguments)
        self.warnings = list(dict.fromkeys([*warnings, *self._doubts(settings)]))

    def _doubts(self, settings: Settings) -> Iterator[str]:
        for operation in self.operations:
            if operation.defect:
                yield f"{operation} is not served: {operation.defect}."
        for operation in self.served:
            yield from doubts_about(self.planner.plan(operation))
            if settings.oauth and operation.tool and not operation.read_only and not operation.tool.scopes:
                yield (
                    f"The tool {operation.tool.name} ({operation}) writes and needs no scope, so every agent's "
                    "token may call it. Give it @tool(scopes=...), or set write_scope."
                )


def _check_paths(routes: RouteTable, settings: Settings) -> None:
    own_paths = settings.own_paths
    for site in routes.walk():
        keyword = own_paths.get(site.template.rstrip("/"))
        if keyword and site.template:
            raise ConfigurationError(
                f"The app already serves {site.template}, which include_toa needs for {keyword}=. "
                f"Move that route, or give {keyword}= another value."
            )


class Registry:
    """An `Operation` for every route and method, served or not. Iterating builds it."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._catalog: Catalog | None = None
        self._logged: set[str] = set()

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.catalog.operations)

    def __len__(self) -> int:
        return len(self.catalog.operations)

    @property
    def catalog(self) -> Catalog:
        return self._catalog or self.read()

    def read(self) -> Catalog:
        catalog = self._catalog = Catalog(self._app, self._settings)
        for warning in catalog.warnings:
            if warning not in self._logged:
                self._logged.add(warning)
                logger.warning("%s", warning)
        logger.info(
            "Serving %d procedures and %d tools. A proxy's rules for their own paths do not apply to these calls.",
            len(catalog.procedures),
            len(catalog.tools),
        )
        return catalog
