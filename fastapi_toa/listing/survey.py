"""Finds out what a caller may call.

Operations are grouped by the middleware that applies to them. Each group gets a survey: a request that passes through
the middleware, stops before the router, and runs guards there.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from fastapi.applications import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.headers import PRIVATE
from ..core.problems import Notice, Problem, internal_error
from ..http.request import Credentials, OuterRequest
from ..invoke.request import AT_ROUTER, InnerRequest, RawResponse, inner_scope
from ..invoke.response import read_error
from ..routes.operation import Operation
from ..routes.registry import Catalog, Registry
from ..routes.table import RouteTable
from .plan import Dependency, Planner, notices_about
from .refusals import RateLimitedError, Refusal
from .request import WatchedDict
from .runner import Access, BaselineChangedError, GuardRunner, ListingProgress

logger = logging.getLogger("fastapi_toa")

__all__ = ["Access", "Lister"]


class _RouteGroup(NamedTuple):
    """The routes that share a survey."""

    # The routes of the main app, or of a mounted app.
    table: RouteTable
    # One of `survey_prefixes`, or None for the app's other routes.
    prefix: str | None


class Lister:
    """Builds listings, with one survey for each mounted app and for each of `survey_prefixes`."""

    def __init__(
        self,
        app: FastAPI,
        registry: Registry,
        planner: Planner,
        *,
        survey_path: str,
        survey_prefixes: Collection[str],
        header_arguments: Collection[str],
        timeout: float,
    ) -> None:
        self.planner = planner
        self._app = app
        self._registry = registry
        self._survey_path = survey_path
        longest_first = sorted(survey_prefixes, key=len, reverse=True)
        self._prefixes = [(prefix, _with_trailing_slash(prefix)) for prefix in longest_first]
        self._header_arguments = header_arguments
        self._timeout = timeout
        self._warn_once: Callable[[str], None] = cache(partial(logger.warning, "%s"))

    def read(self, catalog: Catalog) -> Iterator[Notice]:
        """Plans the guards of a new catalog, and yields notices about them."""
        self.planner.read(catalog.routes)
        for operation in catalog.served:
            yield from notices_about(self.planner.plan(operation))

    async def survey(
        self,
        outer: OuterRequest,
        credentials: Credentials,
        operations: Sequence[Operation],
        *,
        granted: frozenset[str] | None = None,
        limit: int | None = None,
    ) -> Access:
        """Returns which of the operations this caller may call. Raises a Problem if that cannot be determined.

        With a `limit`, `operations` must be sorted best first, and guards run only until that many are allowed.
        """
        progress = ListingProgress(operations, limit)
        survey = Survey(
            self._app,
            self.planner,
            outer,
            credentials,
            progress,
            granted=granted,
            header_arguments=self._header_arguments,
            timeout=self._timeout,
            warn=self._warn_once,
        )
        main_group = _RouteGroup(self._registry.current().routes, None)
        refusals: dict[_RouteGroup, Problem | None] = {}
        for group, members in self._group_operations(operations).items():
            if not progress.is_needed(members[0]):
                continue
            refusals[group] = problem = await survey.run(group.table, self._survey_path_for(group), members)
            if problem and group == main_group and not self._prefixes:
                raise problem
        if not progress.allows_any:
            # Middleware's refusal, such as a 401 challenge, tells the caller more than an empty list does.
            if main_group in refusals:
                problem = refusals[main_group]
            else:
                problem = await survey.run(main_group.table, self._survey_path, [])
            if problem:
                raise problem
        return progress.access()

    def _group_operations(self, operations: Sequence[Operation]) -> dict[_RouteGroup, list[Operation]]:
        groups: dict[_RouteGroup, list[Operation]] = {}
        for operation in operations:
            prefix = self._matching_prefix(operation) if self._prefixes else None
            groups.setdefault(_RouteGroup(operation.node.table, prefix), []).append(operation)
        return groups

    def _matching_prefix(self, operation: Operation) -> str | None:
        path = f"{operation.path}/"
        for prefix, with_slash in self._prefixes:
            if path.startswith(with_slash):
                # A prefix above a mount would skip the mounted app's middleware. The mount's own path passes through
                # the middleware of both apps.
                return prefix if with_slash.startswith(f"{operation.node.table.prefix}/") else None
        return None

    def _survey_path_for(self, group: _RouteGroup) -> str:
        table, prefix = group
        if prefix:
            return prefix
        is_inside = self._survey_path.startswith(f"{table.prefix}/")
        return self._survey_path if is_inside else table.prefix + self._survey_path


def _with_trailing_slash(prefix: str) -> str:
    """Adds a trailing slash to a prefix, so that it matches only whole path segments."""
    return f"{prefix.rstrip('/')}/"


_MAX_REFUSAL_BYTES = 64 * 1024

_Refusals = dict[Operation, Refusal | None]


class Survey:
    """A request that passes through an app's middleware and stops before the router, to run guards but no endpoint."""

    def __init__(
        self,
        app: FastAPI,
        planner: Planner,
        outer: OuterRequest,
        credentials: Credentials,
        progress: ListingProgress,
        *,
        granted: frozenset[str] | None,
        header_arguments: Collection[str],
        timeout: float,
        warn: Callable[[str], None],
    ) -> None:
        self._app = app
        self._warn = warn
        self._planner = planner
        self._outer = outer
        self._credentials = credentials
        self._progress = progress
        self._granted = granted
        self._header_arguments = header_arguments
        self._timeout = timeout
        self._refusals: _Refusals | Problem | None = None
        self._response: RawResponse | Problem = internal_error()

    async def run(self, table: RouteTable, path: str, operations: list[Operation]) -> Problem | None:
        """Adds the outcome of each operation to the listing's progress. Returns middleware's refusal, if any."""
        keys = {key for operation in operations for key in operation.credential_keys}
        query = self._credentials.query_credentials(keys)
        shared_objects = self._outer.scope.get("state", {}).values()
        runner = GuardRunner(self._outer.prefix, self._header_arguments, self._granted, shared_objects, self._warn)
        pending = self._sort_for_sharing(operations)
        while True:
            scope = inner_scope(self._outer, "survey", self._credentials, "GET", path, query)
            scope["state"] = WatchedDict(scope["state"])
            scope[AT_ROUTER] = partial(self._at_router, table, partial(self._check_operations, runner, pending))
            self._refusals = None
            inner = InnerRequest(
                self._outer, b"", limit=_MAX_REFUSAL_BYTES, seconds=self._timeout, finish=self._store_response
            )
            await inner.run(self._app, scope, "A listing")
            refusals = self._read_outcome(path)
            if isinstance(refusals, Problem):
                for operation in pending:
                    self._progress.add(operation, Refusal("middleware", refusals))
                return refusals
            for operation, refusal in refusals.items():
                self._progress.add(operation, refusal)
            pending = pending[len(refusals) :]
            if not pending or not self._progress.is_needed(pending[0]):
                return None

    def _read_outcome(self, path: str) -> _Refusals | Problem:
        """Returns the guards' results or middleware's refusal. Raises a Problem if the whole listing must fail."""
        response = self._response
        if isinstance(self._refusals, Problem):
            raise self._refusals
        if isinstance(response, RawResponse) and response.status >= 300:
            if response.status >= 500:
                logger.error("Middleware answered a listing's request for %s with status %d", path, response.status)
            if response.status >= 500 or response.status == 429:
                raise read_error(response)
            return read_error(response)
        if self._refusals is None or isinstance(response, Problem):
            logger.error(
                "A listing's request for %s never reached the router, or its response was lost in middleware. "
                "Check survey_path= and survey_prefixes=.",
                path,
            )
            raise internal_error()
        return self._refusals

    async def _store_response(self, response: RawResponse | Problem) -> None:
        self._response = response

    async def _at_router(
        self,
        table: RouteTable,
        check_access: Callable[[Scope], Awaitable[_Refusals]],
        app: FastAPI,
        router: ASGIApp,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        """Runs the guards in place of the router. The checkpoint before each app's router calls this."""
        if app is not table.app:
            # Go straight to the mount, because the router might match a route that was declared before it.
            mounts = (ancestor.mount for ancestor in table.tables_from_root if ancestor.mount)
            mount = next(mount for mount in mounts if mount.table.app is app)
            fastapi_compat.note_mount(scope, mount.template.removeprefix(mount.table.prefix))
            return await mount.route.handle(scope, receive, send)
        fastapi_compat.note_router(scope, self._app)
        try:
            self._refusals = await check_access(scope)
        except RateLimitedError as limited:
            self._refusals = limited.problem
        except Exception:
            logger.exception("A listing failed")
            self._refusals = internal_error()
        status = self._refusals.status if isinstance(self._refusals, Problem) else 204
        return await OuterRequest(scope, receive, send).reply(status, None, [PRIVATE])

    async def _check_operations(self, runner: GuardRunner, pending: list[Operation], scope: Scope) -> _Refusals:
        """Checks operations in order, until enough are allowed or a new pass through the middleware is needed."""
        refusals: _Refusals = {}
        allowed = 0
        async with runner.middleware_pass(scope):
            for operation in pending:
                if not self._progress.is_needed(operation, allowed):
                    break
                try:
                    refusals[operation] = refusal = await runner.check_access(operation, self._planner.plan(operation))
                except BaselineChangedError:
                    break
                if refusal is None:
                    allowed += 1
        return refusals

    def _sort_for_sharing(self, operations: list[Operation]) -> list[Operation]:
        if self._progress.limit is not None:
            return operations
        # Adjacent operations with the same `yield` dependencies can share those, and all results that depend on them.
        ranks: dict[Dependency, int] = {}

        def sort_key(operation: Operation) -> list[int]:
            dependencies = self._planner.plan(operation).yield_dependencies
            return [ranks.setdefault(dependency, len(ranks)) for dependency in dependencies]

        return sorted(operations, key=sort_key)
