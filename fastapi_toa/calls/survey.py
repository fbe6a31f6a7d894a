"""Finds out what an asker may call: one request through each app's middleware, met before its router."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from fastapi.applications import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from ..headers import PRIVATE
from ..problems import Problem
from ..registry.operation import Operation
from ..registry.routing import RouteTable
from .checkpoint import AT_ROUTER
from .dispatcher import Dispatcher
from .envelope import Envelope, Sender
from .refusals import read_refusal
from .roundtrip import Answer, RoundTrip, crashed
from .trial import RateLimitedError, Refusal, Trial

logger = logging.getLogger("fastapi_toa")

_LONGEST_REFUSAL = 64 * 1024


@dataclass(frozen=True)
class Access:
    allowed: list[Operation]
    refused: dict[Operation, Refusal]


async def survey(
    dispatcher: Dispatcher,
    envelope: Envelope,
    sender: Sender,
    operations: Sequence[Operation],
    *,
    granted: frozenset[str] | None = None,
) -> Access:
    """Raises a Problem where the true list cannot be known."""
    by_table: dict[RouteTable, list[Operation]] = {dispatcher.catalog.routes: []}
    for operation in operations:
        by_table.setdefault(operation.site.table, []).append(operation)
    refused: dict[Operation, Refusal] = {}
    for table, members in by_table.items():
        refused |= await _AppSurvey(dispatcher, envelope, table, members, granted).run(sender)
    return Access([operation for operation in operations if operation not in refused], refused)


class _AppSurvey:
    def __init__(
        self,
        dispatcher: Dispatcher,
        envelope: Envelope,
        table: RouteTable,
        operations: list[Operation],
        granted: frozenset[str] | None,
    ) -> None:
        self._dispatcher = dispatcher
        self._envelope = envelope
        self._table = table
        self._operations = operations
        self._granted = granted
        self._findings: dict[Operation, Refusal] | Problem | None = None
        self._answer: Answer | Problem = crashed()

    async def run(self, sender: Sender) -> dict[Operation, Refusal]:
        settings, prefix = self._dispatcher.settings, self._table.prefix
        path = settings.survey_path
        path = path if path.startswith(f"{prefix}/") else prefix + path
        keys = {key for operation in self._operations for key in operation.credential_keys}
        scope = self._envelope.inner_scope("survey", sender, "GET", path, sender.query_credentials(keys))
        scope[AT_ROUTER] = self._at_router
        seconds = settings.limits.stream_seconds
        trip = RoundTrip(self._envelope, b"", limit=_LONGEST_REFUSAL, seconds=seconds, finish=self._keep)
        await trip.run(self._dispatcher.app, scope, "A listing")

        answer = self._answer
        if isinstance(self._findings, Problem):
            raise self._findings
        if isinstance(answer, Answer) and 300 <= answer.status < 500:
            problem = read_refusal(answer)
            if self._table.mount is None or answer.status == 429:
                raise problem
            return dict.fromkeys(self._operations, Refusal("middleware", problem))
        if isinstance(answer, Answer) and answer.status >= 500:
            logger.error("Middleware answered a listing's request for %s with status %d", path, answer.status)
            raise read_refusal(answer)
        if self._findings is None or isinstance(answer, Problem):
            logger.error("A listing's request for %s did not come back from the router. See survey_path=.", path)
            raise crashed()
        return self._findings

    async def _keep(self, answer: Answer | Problem) -> None:
        self._answer = answer

    async def _at_router(self, app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if app is not self._table.app:
            return await self._enter_mount(app, scope, receive, send)
        planner, settings = self._dispatcher.catalog.planner, self._dispatcher.settings
        scope.setdefault("router", self._dispatcher.app.router)
        trial = Trial(scope, self._envelope.prefix, settings.header_arguments, self._granted)
        try:
            self._findings = await trial.judge({each: planner.plan(each) for each in self._operations})
        except RateLimitedError as limited:
            self._findings = limited.problem
        except Exception:
            logger.exception("A listing failed")
            self._findings = crashed()
        status = self._findings.status if isinstance(self._findings, Problem) else 204
        return await Envelope(scope, receive, send).reply(status, None, [PRIVATE])

    async def _enter_mount(self, app: FastAPI, scope: Scope, receive: Receive, send: Send) -> None:
        """Straight to the mount: the router might pick a real route that stands before it."""
        mount = next(each.mount for each in self._table.lineage if each.mount and each.mount.table.app is app)
        scope.setdefault("app_root_path", scope.get("root_path", ""))
        scope["root_path"] = scope.get("root_path", "") + mount.template.removeprefix(mount.table.prefix)
        await mount.route.handle(scope, receive, send)
