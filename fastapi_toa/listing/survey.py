"""Finds out what a caller may call: sorts operations by where middleware must be asked, and surveys each place."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import cache, partial

from fastapi.applications import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.headers import PRIVATE
from ..core.problems import Notice, Problem, crashed
from ..http.request import Credentials, OuterRequest
from ..invoke.request import AT_ROUTER, InnerRequest, RawResponse, inner_scope
from ..invoke.response import read_refusal
from ..routes.operation import Operation
from ..routes.registry import Catalog, Registry
from ..routes.table import RouteTable
from .plan import Planner, notices_about
from .request import WatchedStore
from .runner import Access, BaselineChangedError, Findings, GuardRunner, RateLimitedError, Refusal

logger = logging.getLogger("fastapi_toa")

__all__ = ["Access", "Lister"]

# An app, and one of `survey_prefixes` in it or None for the rest of its routes.
_Place = tuple[RouteTable, str | None]


class Lister:
    """Makes listings: one survey for each app, and for each of `survey_prefixes`."""

    def __init__(
        self,
        app: FastAPI,
        registry: Registry,
        planner: Planner,
        *,
        survey_path: str,
        survey_prefixes: Collection[str],
        header_arguments: Collection[str],
        seconds: float,
    ) -> None:
        self.planner = planner
        self._app = app
        self._registry = registry
        self._survey_path = survey_path
        longest_first = sorted(survey_prefixes, key=len, reverse=True)
        self._prefixes = [(prefix, _as_folder(prefix)) for prefix in longest_first]
        self._header_arguments = header_arguments
        self._seconds = seconds
        self._warn_once: Callable[[str], None] = cache(partial(logger.warning, "%s"))

    def read(self, catalog: Catalog) -> Iterator[Notice]:
        """Plans the guards of a new reading of the app, and gives its notices."""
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
        """Which of the operations this caller is allowed. Raises a Problem where that cannot be known.

        With a `limit`, `operations` come best first, and guards run only until so many are allowed.
        """
        findings = Findings(operations, limit)
        survey = Survey(
            self._app,
            self.planner,
            outer,
            credentials,
            findings,
            granted=granted,
            header_arguments=self._header_arguments,
            seconds=self._seconds,
            warn=self._warn_once,
        )
        main: _Place = (self._registry.current().routes, None)
        refusals: dict[_Place, Problem | None] = {}
        for place, members in self._by_place(operations).items():
            if not findings.is_wanted(members[0]):
                continue
            refusals[place] = problem = await survey.run(place[0], self._path_of(place), members)
            if problem and place == main and not self._prefixes:
                raise problem
        if not findings.allows_any:
            # A challenge tells the caller more than an empty list does.
            problem = refusals[main] if main in refusals else await survey.run(main[0], self._survey_path, [])
            if problem:
                raise problem
        return findings.access()

    def _by_place(self, operations: Sequence[Operation]) -> dict[_Place, list[Operation]]:
        places: dict[_Place, list[Operation]] = {}
        for operation in operations:
            prefix = self._prefix_of(operation) if self._prefixes else None
            places.setdefault((operation.node.table, prefix), []).append(operation)
        return places

    def _prefix_of(self, operation: Operation) -> str | None:
        path = f"{operation.path}/"
        for prefix, folder in self._prefixes:
            if path.startswith(folder):
                # A path above a mount would not pass the mounted app's middleware. The mount's own is under both.
                return prefix if folder.startswith(f"{operation.node.table.prefix}/") else None
        return None

    def _path_of(self, place: _Place) -> str:
        table, prefix = place
        if prefix:
            return prefix
        is_inside = self._survey_path.startswith(f"{table.prefix}/")
        return self._survey_path if is_inside else table.prefix + self._survey_path


def _as_folder(prefix: str) -> str:
    """The prefix with a final slash, so that it matches whole segments only."""
    return f"{prefix.rstrip('/')}/"


_LONGEST_REFUSAL = 64 * 1024

_Refusals = dict[Operation, Refusal | None]


class Survey:
    """A request through an app's middleware that is met before the router, where guards run and no endpoint."""

    def __init__(
        self,
        app: FastAPI,
        planner: Planner,
        outer: OuterRequest,
        credentials: Credentials,
        findings: Findings,
        *,
        granted: frozenset[str] | None,
        header_arguments: Collection[str],
        seconds: float,
        warn: Callable[[str], None],
    ) -> None:
        self._app = app
        self._warn = warn
        self._planner = planner
        self._outer = outer
        self._credentials = credentials
        self._findings = findings
        self._granted = granted
        self._header_arguments = header_arguments
        self._seconds = seconds
        self._refusals: _Refusals | Problem | None = None
        self._response: RawResponse | Problem = crashed()

    async def run(self, table: RouteTable, path: str, operations: list[Operation]) -> Problem | None:
        """Records in the findings whether each operation is allowed. Gives middleware's refusal, if it refused."""
        keys = {key for operation in operations for key in operation.credential_keys}
        query = self._credentials.query_credentials(keys)
        lasting = self._outer.scope.get("state", {}).values()
        runner = GuardRunner(self._outer.prefix, self._header_arguments, self._granted, lasting, self._warn)
        pending = self._in_order(operations)
        while True:
            scope = inner_scope(self._outer, "survey", self._credentials, "GET", path, query)
            scope["state"] = WatchedStore(scope["state"])
            scope[AT_ROUTER] = partial(self._at_router, table, partial(self._judge, runner, pending))
            self._refusals = None
            inner = InnerRequest(self._outer, b"", limit=_LONGEST_REFUSAL, seconds=self._seconds, finish=self._keep)
            await inner.run(self._app, scope, "A listing")
            refusals = self._conclude(path)
            if isinstance(refusals, Problem):
                for operation in pending:
                    self._findings.record(operation, Refusal("middleware", refusals))
                return refusals
            for operation, refusal in refusals.items():
                self._findings.record(operation, refusal)
            pending = pending[len(refusals) :]
            if not pending or not self._findings.is_wanted(pending[0]):
                return None

    def _conclude(self, path: str) -> _Refusals | Problem:
        response = self._response
        if isinstance(self._refusals, Problem):
            raise self._refusals
        if isinstance(response, RawResponse) and response.status >= 300:
            if response.status >= 500:
                logger.error("Middleware answered a listing's request for %s with status %d", path, response.status)
            if response.status >= 500 or response.status == 429:
                raise read_refusal(response)
            return read_refusal(response)
        if self._refusals is None or isinstance(response, Problem):
            logger.error(
                "A listing's request for %s did not come back from the router. See survey_path= and survey_prefixes=.",
                path,
            )
            raise crashed()
        return self._refusals

    async def _keep(self, response: RawResponse | Problem) -> None:
        self._response = response

    async def _at_router(
        self,
        table: RouteTable,
        judge: Callable[[Scope], Awaitable[_Refusals]],
        app: FastAPI,
        router: ASGIApp,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        if app is not table.app:
            # Straight to the mount: the router might pick a real route that stands before it.
            mount = next(each.mount for each in table.lineage if each.mount and each.mount.table.app is app)
            fastapi_compat.note_mount(scope, mount.template.removeprefix(mount.table.prefix))
            return await mount.route.handle(scope, receive, send)
        fastapi_compat.note_router(scope, self._app)
        try:
            self._refusals = await judge(scope)
        except RateLimitedError as limited:
            self._refusals = limited.problem
        except Exception:
            logger.exception("A listing failed")
            self._refusals = crashed()
        status = self._refusals.status if isinstance(self._refusals, Problem) else 204
        return await OuterRequest(scope, receive, send).reply(status, None, [PRIVATE])

    async def _judge(self, runner: GuardRunner, pending: list[Operation], scope: Scope) -> _Refusals:
        """Judges operations from the first on, until enough are allowed or the middleware must be passed again."""
        refusals: _Refusals = {}
        allowed = 0
        async with runner.behind_middleware(scope):
            for operation in pending:
                if not self._findings.is_wanted(operation, allowed):
                    break
                try:
                    refusals[operation] = refusal = await runner.judge(operation, self._planner.plan(operation))
                except BaselineChangedError:
                    break
                allowed += refusal is None
        return refusals

    def _in_order(self, operations: list[Operation]) -> list[Operation]:
        if self._findings.limit is not None:
            return operations
        # Side by side, operations that open the same things can share them, and all that stands on them.
        rank: dict[object, int] = {}
        plan = self._planner.plan
        return sorted(operations, key=lambda each: [rank.setdefault(held, len(rank)) for held in plan(each).yielding])
