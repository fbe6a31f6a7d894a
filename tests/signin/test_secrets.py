"""No password, client secret, code or token is in the store, a log, a span or an error report."""

import asyncio
import base64
import logging
import secrets
import threading
import traceback
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import is_dataclass
from typing import Annotated

import pytest
import sentry_sdk
from fastapi import Depends, Form
from fastmcp.server.auth import AccessToken, MultiAuth, TokenVerifier
from fastmcp.server.dependencies import get_access_token
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.transport import Transport
from sqlalchemy import Engine, event

from fastapi_toa import ConfigurationError, OAuthClient, SignedToken
from tests.signin.test_files import A_PHOTO, opened, post, with_files
from tests.support import signin
from tests.support.oauth import SECRET, claims_of, protected
from tests.support.signin import BASIC, CALLBACK, POST, Page, declared, engine_of, error, rows_in, visit
from tests.support.wire import bearer


class Reports(Transport):
    def __init__(self):
        super().__init__()
        self.items = []

    def capture_envelope(self, envelope):
        self.items += [item.get_bytes().decode() for item in envelope.items]


@pytest.fixture
def reports():
    transport = Reports()
    sentry_sdk.init(dsn="http://key@127.0.0.1:9/1", transport=transport, traces_sample_rate=1, attach_stacktrace=True)
    yield transport
    sentry_sdk.get_client().close()
    sentry_sdk.get_global_scope().set_client(None)


class Watch:
    """Goes through sign-in with every kind of failure, and notes each secret that passes."""

    def __init__(self, site):
        self.site = site
        self.secrets = set()
        # The app's own frames hold these, as on a REST request.
        self.shown_to_app = set()
        self.spans = InMemorySpanExporter()
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self.spans))
        FastAPIInstrumentor.instrument_app(site.app, tracer_provider=provider)
        self.fails_for = None
        site.interfere = self._interfere

    def _interfere(self, request):
        self.shown_to_app.add(request.headers.get("authorization", "").removeprefix("Bearer "))
        if self.fails_for == ("agent" if "toa.caller" in request.scope else "browser"):
            raise RuntimeError("the users' table is gone")

    def note(self, *values):
        self.secrets.update(values)
        return values[0]

    def use(self, agent, consent, store):
        for self.fails_for, status in (("browser", 424), ("agent", 503)):
            assert consent().status == status
        self.fails_for = None
        agent.redeem(code := self.note(consent().answer["code"], agent.verifier))
        first = self.note(agent.tokens["refresh_token"], agent.tokens["access_token"])
        self.fails_for = "agent"
        assert agent.refresh().json()["expires_in"] <= 900
        self.fails_for = None
        agent.refresh(), agent.refresh(first)
        self.note(agent.tokens["refresh_token"], agent.tokens["access_token"], *agent.http.cookies.values())
        assert agent.status() == 200
        self.stored = repr(rows_in(store))
        assert error(agent.redeem(code)) == (400, "invalid_grant")
        with engine_of(store).begin() as connection:
            connection.exec_driver_sql("DROP TABLE toa_tokens")
        assert (
            agent.refresh().status_code == agent.redeem(code).status_code == agent.status() == consent().status == 503
        )

    def assert_nothing_leaked(self, reports, caplog):
        sentry_sdk.flush()
        places = {
            "the store": self.stored,
            "the log": caplog.text,
            "a span": "".join(span.to_json() for span in self.spans.get_finished_spans()),
            "a report": "".join(reports.items),
        }
        assert "table is gone" in places["a report"]
        assert "Sign-in's GET" in places["the log"]
        assert len(places["a span"]) > 1000
        for place, text in places.items():
            for secret in (self.secrets if place == "a report" else self.secrets | self.shown_to_app) - {""}:
                at = text.find(secret[-24:])
                assert at < 0, f"{place} has a secret: {text[max(at - 400, 0) : at + 30]}"


@pytest.fixture(autouse=True)
def every_log(caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.INFO, "sqlalchemy.engine")
    caplog.set_level(logging.WARNING, "httpx2")


def test_a_thread_that_outlives_its_failure_does_not_show_the_password(make, reports):
    site, password, release = make(password_path="/session"), secrets.token_hex(12), threading.Event()

    def look_up(typed, outcome):
        try:
            raise LookupError("no such row")
        except LookupError as missing:
            outcome.set_exception(missing)
        release.wait(30)

    @site.app.post("/session")
    def session(username: Annotated[str, Form()], password: Annotated[str, Form()]):
        outcome = Future()
        threading.Thread(target=look_up, args=(password, outcome)).start()
        return outcome.result()

    try:
        assert site.agent().page().allow(password=password).status == 424
        sentry_sdk.flush()
    finally:
        release.set()
    reported = "".join(reports.items)
    assert "no such row" in reported
    assert password not in reported


def test_with_a_password(make, store, reports, caplog):
    site, password = make(store, password_path="/session"), secrets.token_hex(12)

    def read(username: Annotated[str, Form()], password: Annotated[str, Form()]):
        return username, password

    @site.app.post("/session")
    def session(given: Annotated[tuple, Depends(read)]):
        try:
            return {"access_token": signin.app_token({"ann": "ann"}[given[0]])}
        except KeyError as missing:
            raise ExceptionGroup("no such row", [missing]) from None

    watch, agent = Watch(site), site.agent()
    watch.note(password)
    assert agent.page().allow(username="crash", password=password).status == 424
    assert visit(agent.http, "/oauth/grants").sign_in(password=password).status == 303
    watch.use(agent, lambda: agent.page().allow(password=password), store)
    watch.assert_nothing_leaked(reports, caplog)


def test_with_a_posted_token(make, store, reports, caplog):
    site = make(store, login_url="/in?next={next}")
    watch, agent = Watch(site), site.agent()

    def consent():
        form = {"access_token": signin.app_token("ann"), "next": agent.address()}
        page = Page(agent.http, agent.http.post("/oauth/login", data=form, headers={"origin": site.origin}))
        return page.follow().allow() if page.location else page

    watch.use(agent, consent, store)
    watch.assert_nothing_leaked(reports, caplog)


@pytest.fixture
def variables(caplog):
    """The variables of our frames at each logged error, as a tracker that attaches the stack would report them."""
    seen = []

    def note(record):
        if record.levelno >= logging.ERROR:
            frames = (frame for frame, _ in traceback.walk_stack(None))
            seen.extend(repr(each.f_locals) for each in frames if each.f_globals["__name__"].startswith("fastapi_toa"))
        return True

    caplog.handler.addFilter(note)
    yield seen
    caplog.handler.removeFilter(note)


@pytest.mark.parametrize("method", [BASIC, POST])
@pytest.mark.parametrize("is_declared", [False, True])
def test_with_a_client_secret(make, new_store, reports, caplog, variables, method, is_declared):
    store, secret = new_store("sqlite"), secrets.token_hex(32)
    site = make(store, clients=[declared(secret=secret)])
    watch = Watch(site)
    agent = site.declared_agent(method=method, secret=secret) if is_declared else site.agent(method=method)
    wrong = site.agent(client_id=agent.client_id, method=method, secret=secrets.token_hex(32))
    swapped = site.agent(client_id=secret, method=method, secret="copilot")
    for each in (agent, wrong, swapped):
        watch.note(base64.b64encode(f"{each.client_id}:{each.secret}".encode()).decode())
    watch.note(secret, agent.secret, wrong.secret)
    client_secrets = set(watch.secrets)
    assert error(wrong.refresh("any")) == error(swapped.refresh("any")) == (401, "invalid_client")
    watch.use(agent, lambda: agent.page().allow(), store)
    assert agent.revoke().status_code == 503
    watch.assert_nothing_leaked(reports, caplog)
    shown = repr([site.sign_in, vars(site.sign_in.clients[0]), variables])
    assert "ClientCredentials" in shown
    assert [each for each in client_secrets if each[-24:] in shown] == []


def test_a_secret_that_could_not_be_registered(make, new_store, variables):
    store = new_store("sqlite")
    site = make(store)
    site.agent()
    with engine_of(store).begin() as connection:
        connection.exec_driver_sql("DROP TABLE toa_clients")
    metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": POST}
    assert site.http().post("/oauth/register", json=metadata).status_code == 503
    assert "wants_secret" in repr(variables)
    assert "toa_cs_" not in repr(variables)


@pytest.mark.parametrize("fault", ["short", "bytes", "in a list", "another keyword", "a repeated id"])
def test_a_start_up_error_does_not_show_a_client_secret(make, fault):
    secret, usual = secrets.token_hex(20), {"id": "a", "name": "A", "redirect_uris": [CALLBACK]}
    start = {
        "short": lambda: OAuthClient(secret=secret[:31], **usual),
        "bytes": lambda: OAuthClient(secret=secret.encode(), **usual),
        "in a list": lambda: OAuthClient(secret=[secret, secret.encode()], **usual),
        "another keyword": lambda: OAuthClient(secret=secret, **usual | {"redirect_uris": []}),
        "a repeated id": lambda: make(clients=[OAuthClient(secret=secret, **usual)] * 2),
    }[fault]
    with pytest.raises(ConfigurationError) as raised:
        start()
    our_frames = [entry.locals for entry in raised.traceback if entry.frame.f_globals["__name__"] != __name__]
    assert our_frames
    assert secret[:24] not in repr([raised.value, our_frames])


def test_at_a_file_link(make, reports, caplog):
    site, password = with_files(make()), signin.PASSWORDS["bob"]
    agent = site.connected("bob")
    urls = agent.call("add_photo", {"id": 7}).problem["url"], agent.call("export").value["url"]
    upload, download = (opened(site, url, "bob") for url in urls)
    site.interfere = lambda request: 1 / 0
    assert (post(upload, A_PHOTO).status, download.submit().status) == (303, 500)
    sentry_sdk.flush()
    seen = "".join(reports.items) + caplog.text
    assert "ZeroDivisionError" in "".join(reports.items)
    ours = password, agent.tokens["access_token"], *upload.http.cookies.values(), *download.http.cookies.values()
    assert [secret for secret in ours if secret[-24:] in seen] == []


@pytest.mark.parametrize("login", [{"password_path": "/login"}, {"login_url": "/in?next={next}"}])
def test_the_app_is_handed_plain_values(make, store, login):
    site, kinds = make(store, **login), set()

    def middleware(inner):
        async def run(scope, receive, send):
            async def noting_receive():
                kinds.add(type((message := await receive()).get("body", b"")))
                return message

            if "toa" in scope:
                kinds.update(type(part) for header in scope["headers"] for part in header)
            await inner(scope, noting_receive if "toa" in scope else receive, send)

        return run

    site.app.add_middleware(middleware)
    agent = site.agent()
    agent.http.cookies.set("theme", "dark")
    if "login_url" in login:
        form = {"access_token": signin.app_token("ann"), "next": agent.address()}
        agent.http.post("/oauth/login", data=form, headers={"origin": site.origin})
    agent.redeem(agent.page().allow().answer["code"])
    assert (agent.status(), kinds) == (200, {bytes})


def nested_types(value):
    """The types of all the text and bytes inside a value."""
    if isinstance(value, str | bytes):
        return {type(value)}
    if isinstance(value, Mapping):
        return nested_types(list(value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return set().union(*map(nested_types, value))
    return nested_types(vars(value)) if is_dataclass(value) else set()


def test_no_hidden_text_reaches_the_operators_code(make, caplog):
    given = []

    async def exchange(caller):
        given.append(caller)
        return signin.app_token(caller.subject)

    def note_statement(connection, cursor, statement, parameters, *rest):
        given.append(parameters)

    caplog.set_level(logging.DEBUG, "fastapi_toa")
    site = make(oauth={"exchange": exchange})
    site.interfere = lambda request: given.append([request.scope["headers"], request.scope.get("toa.caller")])
    event.listen(Engine, "before_cursor_execute", note_statement)
    try:
        agent = site.connected(scope="read write")
        first = agent.tokens["refresh_token"]
        agent.refresh(scope="write"), agent.call("refund", {"order": "7"})
        given += [asyncio.run(site.sign_in.grants()), asyncio.run(site.sign_in.activity())]
        assert len(given[-1]) == len(given[-2]) == 1
        agent.refresh(), agent.refresh(first), agent.page().submit(decision="deny")
    finally:
        event.remove(Engine, "before_cursor_execute", note_statement)
    assert nested_types([given, [vars(record) for record in caplog.records]]) == {str, bytes}


def test_no_hidden_text_reaches_a_verifier_or_what_follows_it(app, issuer):
    given = []

    class Verifier(TokenVerifier):
        async def verify_token(self, token):
            given.append(token)
            return AccessToken(token=token, client_id="agent", scopes=[], claims=claims_of(token) | {"raw": token})

    verifier = MultiAuth(verifiers=[Verifier()])
    exchange = SignedToken(SECRET, claims=lambda caller: given.append(caller) or {})
    wire = protected(app, issuer.url, verifier=verifier, exchange=exchange, is_unattended=given.append)
    wire.toa.mcp.tool(lambda: given.append(get_access_token().model_dump()), name="by_hand")
    assert wire.tool_result("by_hand", headers=bearer(issuer.token()))["isError"] is False
    assert wire.tool("whoami", headers=bearer(issuer.token())).status == 200
    assert nested_types(given) == {str}
