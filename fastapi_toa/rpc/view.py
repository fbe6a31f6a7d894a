"""`POST /rpc`: handles JSON-RPC requests, batches and `rpc.discover`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from fastapi.applications import FastAPI

from ..core import jsontext
from ..core.headers import PRIVATE
from ..core.problems import Header, Problem, invalid_argument
from ..http.batch import ByteAllowance, Member, Respond, SharedListing, run_batch
from ..http.cors import cors_refusal
from ..http.request import Credentials, OuterRequest
from ..invoke.concurrency import can_overlap
from ..invoke.invoker import CallSource, Invoker, RouteCall, RouteOutcome, mark_did_run
from ..invoke.request import result_too_large
from ..invoke.response import RouteResult
from ..listing.survey import Lister
from ..routes.operation import Operation
from ..routes.registry import Registry
from ..settings import Settings
from . import messages, openrpc
from .messages import ErrorKind, Request
from .procedures import Procedures

DISCOVER = "rpc.discover"

_PRECONDITIONS = frozenset({b"if-match", b"if-none-match", b"if-unmodified-since"})
# Clients use all of these for JSON-RPC. A browser sends none of them to another site without a preflight.
_MEDIA_TYPES = frozenset(
    f"application/{name}" for name in ("json", "json-rpc", "jsonrpc", "json-rpc+json", "jsonrequest", "x-json-rpc")
)

# Takes a request's response, with the status and headers that it would have outside a batch.
SendResponse = Callable[[bytes | None, int, Sequence[Header]], Awaitable[None]]


@dataclass(slots=True)
class _Post:
    """The state that the requests in one POST share."""

    outer: OuterRequest
    credentials: Credentials
    procedures: Procedures
    allowance: ByteAllowance
    # None outside a batch.
    listing: SharedListing[RouteOutcome] | None

    def reply(self, body: bytes | None, status: int, headers: Sequence[Header]) -> Awaitable[None]:
        if not body:
            # jsonrpclib sends this media type, and treats any status but 200 as a failure.
            status = 200 if self.outer.header(b"content-type") == "application/json-rpc" else 204
        return self.outer.reply(status, body, headers)

    def response(
        self, request: Request, operation: Operation | None, outcome: RouteOutcome, kind: ErrorKind | None
    ) -> tuple[bytes | None, RouteOutcome]:
        """Returns a request's response and final outcome. A result that is over the limit becomes a problem."""
        if request.is_notification:
            return None, outcome
        if isinstance(outcome, RouteResult):
            if len(outcome.json) <= self.allowance.remaining:
                self.allowance.spend(outcome.json)
                return messages.success(request.id, outcome.json), outcome
            outcome = result_too_large(self.allowance.remaining)
            if operation:
                mark_did_run(outcome, operation)
        response = messages.failure(request.id, outcome, kind)
        self.allowance.spend(response)
        return response, outcome


class RpcView:
    """The view at `/rpc`. With no `lister` there is no `rpc.discover`."""

    def __init__(
        self, app: FastAPI, registry: Registry, invoker: Invoker, lister: Lister | None, settings: Settings
    ) -> None:
        self._app = app
        self._registry = registry
        self._invoker = invoker
        self._lister = lister
        self._settings = settings
        self._limits = settings.limits
        self._procedures: Procedures | None = None

    async def __call__(self, outer: OuterRequest) -> None:
        if not self._settings.serves_procedures_to(outer.scope):
            return await outer.refuse(_procedures_not_chosen())
        try:
            body = await outer.read_post(self._limits.request_bytes, _MEDIA_TYPES)
        except Problem as problem:
            return await outer.refuse(problem)
        try:
            parsed = jsontext.parse(body)
        except Problem as problem:
            return await outer.reply(200, messages.failure(None, problem, messages.PARSE_ERROR))
        if not isinstance(parsed, list) or not parsed:
            post = self._post(outer, in_batch=False)
            return await self._handle(post, messages.read_request(parsed), post.reply)
        if len(parsed) > self._limits.batch:
            detail = f"The batch has {len(parsed)} members, and the limit is {self._limits.batch}. Nothing ran."
            refusal = Problem(400, detail, code="batch_too_long")
            return await outer.reply(400, messages.failure(None, refusal, messages.BATCH_TOO_LONG))
        return await self._handle_batch(self._post(outer, in_batch=True), list(map(messages.read_request, parsed)))

    def _post(self, outer: OuterRequest, *, in_batch: bool) -> _Post:
        catalog = self._registry.current()
        if self._procedures is None or self._procedures.catalog is not catalog:
            self._procedures = Procedures(catalog)
        credentials = outer.credentials(in_batch=in_batch)
        allowance = ByteAllowance(self._limits.rpc_reply_bytes)
        return _Post(outer, credentials, self._procedures, allowance, SharedListing() if in_batch else None)

    async def _handle_batch(self, post: _Post, requests: list[Request]) -> None:
        def handle(request: Request, respond: Respond) -> Awaitable[None]:
            return self._handle(post, request, lambda response, status, headers: respond(response))

        def is_concurrent(request: Request) -> bool:
            operation = post.procedures.find(request.method)
            return operation is None or can_overlap(operation)

        def reply(responses: bytes | None) -> Awaitable[None]:
            headers = post.credentials.cookies.reply_headers() if post.credentials.cookies else []
            is_listing = any(request.method == DISCOVER for request in requests)
            return post.reply(responses, 200, [*headers, PRIVATE] if is_listing else headers)

        await run_batch([Member(is_concurrent(request), partial(handle, request)) for request in requests], reply)

    async def _handle(self, post: _Post, request: Request, send_response: SendResponse) -> None:
        operation = post.procedures.find(request.method)

        def on_outcome(outcome: RouteOutcome, kind: ErrorKind | None = None) -> Awaitable[None]:
            response, outcome = post.response(request, operation, outcome, kind)
            return send_response(response, 401 if outcome.status == 401 else 200, outcome.headers)

        if request.error:
            return await on_outcome(Problem(400, request.error, code="invalid_request"), messages.INVALID_REQUEST)
        if request.method == DISCOVER and self._lister:
            return await on_outcome(await self._discover(post, request, self._lister))
        if operation is None:
            return await on_outcome(post.procedures.unknown(request.method), messages.METHOD_NOT_FOUND)
        if b"origin" in post.outer.headers:
            apps = [table.app for table in operation.node.table.tables_from_root]
            if refusal := cors_refusal(post.outer, apps, operation.method):
                return await on_outcome(refusal)
        if not operation.read_only and not _PRECONDITIONS.isdisjoint(post.outer.headers):
            return await on_outcome(_precondition_not_passed())
        if post.listing and not operation.read_only:
            post.listing.expire()
        operation, params = post.procedures.read_call(request.method, operation, request.params)
        source = CallSource(post.outer, "rpc", post.credentials, request.id, error_code=messages.error_code)
        return await self._invoker.run(RouteCall(source, operation, params, post.allowance.remaining, on_outcome))

    async def _discover(self, post: _Post, request: Request, lister: Lister) -> RouteOutcome:
        if request.params:
            return invalid_argument("params", f"{DISCOVER} takes no arguments")
        served = post.procedures.catalog.procedures.values()
        make = partial(discover, self._app, lister, post.outer, post.credentials, served)
        return await (post.listing.get(make) if post.listing else make())


def _precondition_not_passed() -> Problem:
    detail = (
        "If-Match and similar headers on /rpc do not reach the route, so this write would be unconditional. Nothing "
        "ran. Send the header as a param, which the app's developer allows with include_toa(header_arguments=...)."
    )
    return Problem(400, detail, code="invalid_request")


def _procedures_not_chosen() -> Problem:
    detail = (
        "Only the machine that the app runs on may call procedures. To allow others, the app's developer must set "
        "include_toa(procedures=...)."
    )
    return Problem(403, detail, code="procedures_not_chosen")


async def discover(
    app: FastAPI, lister: Lister, outer: OuterRequest, credentials: Credentials, procedures: Iterable[Operation]
) -> RouteOutcome:
    """The OpenRPC document of the procedures that this caller may call."""
    if refusal := cors_refusal(outer, [app], "GET"):
        return refusal
    try:
        access = await lister.survey(outer, credentials, list(procedures))
    except Problem as problem:
        problem.headers.append(PRIVATE)
        return problem
    document = openrpc.document(app, access.allowed)
    return RouteResult("json", document, jsontext.encode(document), 200, [PRIVATE])
