"""Each caller is told what it may call, for the ways in which apps guard routes."""

import functools
from typing import Annotated

import anyio
import anyio.lowlevel
import httpx2
import pytest
from fastapi import APIRouter, Body, Cookie, Depends, FastAPI, Header, HTTPException, Request, Response, Security
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import APIKeyCookie, APIKeyHeader, APIKeyQuery, HTTPBearer, SecurityScopes
from fastapi.staticfiles import StaticFiles
from fastapi.testclient import TestClient
from starlette.middleware.sessions import SessionMiddleware

from fastapi_toa import guard
from tests.support.wire import LEGACY, Wire, bearer, mcp_request, record_requests, request, serve

ADMIN, USER = bearer("admin"), bearer("user")


def add(app, path, *dependencies, method="GET"):
    def endpoint():
        raise AssertionError("A listing ran an endpoint")

    wrapped = [Depends(each) if callable(each) else each for each in dependencies]
    app.add_api_route(path, endpoint, methods=[method], dependencies=wrapped)


def current_user(credentials=Depends(HTTPBearer())):
    return credentials.credentials


def admin_only(user=Depends(current_user)):
    if user != "admin":
        raise HTTPException(403)


class Role:
    def __init__(self, role):
        self.role = role

    async def __call__(self, user=Depends(current_user)):
        if user != self.role:
            raise HTTPException(403)


def role(name):
    def check(user=Depends(current_user)):
        if user != name:
            raise HTTPException(403)

    return check


def has_role(name, user=Depends(current_user)):
    if user != name:
        raise HTTPException(403)


def scoped(needed: SecurityScopes, user=Depends(current_user)):
    if not set(needed.scopes) <= {user}:
        raise HTTPException(403)


def yields(user=Depends(current_user)):
    admin_only(user)
    yield


async def yields_async(user=Depends(current_user)):
    admin_only(user)
    yield


def redirects(user=Depends(current_user)):
    if user != "admin":
        raise HTTPException(307, headers={"location": "/login"})


class DeniedError(Exception):
    pass


class TranslatedError(Exception):
    pass


def raises_its_own(user=Depends(current_user)):
    if user != "admin":
        raise DeniedError


def translator():
    try:
        yield
    except TranslatedError:
        raise HTTPException(403) from None


def raises_for_a_translator(_=Depends(translator), user=Depends(current_user)):
    if user != "admin":
        raise TranslatedError


def needs_the_object(id: int, _=Depends(admin_only)):
    raise AssertionError("A listing ran an owner check")


@pytest.mark.parametrize(
    "dependency",
    [
        admin_only,
        Role("admin"),
        role("admin"),
        functools.partial(has_role, "admin"),
        Security(scoped, scopes=["admin"]),
        yields,
        yields_async,
        redirects,
        raises_its_own,
        raises_for_a_translator,
        needs_the_object,
    ],
    ids=lambda dependency: getattr(dependency, "__name__", type(dependency).__name__),
)
def test_kinds_of_guard(app, dependency):
    app.add_exception_handler(DeniedError, lambda request, error: RedirectResponse("/login"))
    add(app, "/open")
    add(app, "/user", Security(scoped))
    add(app, "/admin/{id}", dependency)
    wire = serve(app)
    assert wire.listed() == {"open.GET"}
    assert wire.listed(USER) == {"open.GET", "user.GET"}
    assert wire.listed(ADMIN) == {"open.GET", "user.GET", "admin._id.GET"}


def test_app_and_router_dependencies():
    app, outer, inner = FastAPI(dependencies=[Depends(current_user)]), APIRouter(), APIRouter()
    add(app, "/user")
    add(inner, "/admin")
    outer.include_router(inner)
    app.include_router(outer, dependencies=[Depends(admin_only)])
    wire = serve(app)
    assert [wire.listed(who) for who in ({}, USER, ADMIN)] == [set(), {"user.GET"}, {"user.GET", "admin.GET"}]


def test_api_keys_and_plain_parameters(app):
    def by_header(x_team: Annotated[str, Header()]):
        pass

    def by_cookie(team: Annotated[str, Cookie()]):
        pass

    add(app, "/header", APIKeyHeader(name="x-key"))
    add(app, "/query", APIKeyQuery(name="key"))
    add(app, "/cookie", APIKeyCookie(name="key"))
    add(app, "/team", by_header, by_cookie)
    wire = serve(app)
    assert wire.listed() == set()
    assert wire.listed({"x-key": "k"}) == {"header.GET"}
    assert wire.listed(query={"key": "k"}) == {"query.GET"}
    assert wire.listed({"cookie": "key=k; team=t"}) == {"cookie.GET"}
    assert wire.listed({"cookie": "team=t", "x-team": "t"}) == {"team.GET"}


@pytest.mark.parametrize("marked_by", ["decorator", "is_guard", None])
def test_a_session_check_counts_once_it_is_marked(app, caplog, marked_by):
    def signed_in(request: Request):
        if not request.session:
            raise HTTPException(401)

    @app.post("/login", include_in_schema=False)
    def login(request: Request):
        request.session["user"] = "a"

    add(app, "/a", guard(signed_in) if marked_by == "decorator" else signed_in)
    add(app, "/b", signed_in)
    app.add_middleware(SessionMiddleware, secret_key="k")
    wire = serve(app, is_guard=lambda each: each is signed_in if marked_by == "is_guard" else None)
    assert wire.listed() == (set() if marked_by else {"a.GET", "b.GET"})
    assert caplog.text.count("signed_in takes only the Request") == (0 if marked_by else 1)
    wire.http.post("/login")
    assert wire.listed() == {"a.GET", "b.GET"}


def test_a_dependency_marked_as_no_guard_is_never_run(app, caplog):
    rows = []

    @guard(False)
    def audit(user=Depends(current_user)):
        rows.append(user)

    def audited_admin(_=Depends(audit), user=Depends(current_user)):
        admin_only(user)

    add(app, "/a", audit)
    add(app, "/b", audited_admin)
    wire = serve(app)
    assert (wire.listed(), wire.listed(USER), rows) == (set(), {"a.GET", "b.GET"}, [])
    assert "audited_admin is not run for listings" in caplog.text


@pytest.mark.parametrize(
    "look",
    [
        lambda request: (request.method, request.url.path),
        lambda request: (request.scope["method"], request.scope.get("path")),
        lambda request: (*request.scope["route"].methods, request.scope["route"].path),
    ],
)
def test_a_policy_sees_each_routes_own_method_and_path(app, look):
    def address(request: Request):
        return look(request)

    def policy(where=Depends(address), user=Depends(current_user)):
        if where not in [("GET", "/a"), ("POST", "/b")]:
            raise HTTPException(403)

    for path in ("/a", "/b"):
        for method in ("GET", "POST"):
            add(app, path, policy, method=method)
    assert serve(app).listed(USER) == {"a.GET", "b.POST"}


@pytest.mark.parametrize("url_of", [lambda helper: helper.request.url, lambda helper: helper.url])
def test_a_shared_helper_that_keeps_the_request_or_its_url(app, url_of):
    class Helper:
        def __init__(self, request: Request, user=Depends(current_user)):
            self.request, self.url = request, request.url

    def policy(helper: Annotated[Helper, Depends()]):
        if url_of(helper).path != "/b":
            raise HTTPException(403)

    for path in ("/a", "/b", "/c"):
        add(app, path, policy)
    assert serve(app).listed(USER) == {"b.GET"}


@pytest.mark.parametrize("store", [lambda request: request.scope["state"], lambda request: request.scope])
def test_guards_that_talk_through_the_state_or_the_scope(app, store):
    def level(value):
        def sets(request: Request, user=Depends(current_user)):
            store(request)["level"] = value

        return sets

    @guard
    def reads(request: Request):
        if store(request).get("level", 0) < 2:
            raise HTTPException(403)

    low, high = level(1), level(2)
    for path, setters in {"/a": [high], "/b": [low], "/c": [high], "/d": []}.items():
        add(app, path, *setters, reads)
    assert serve(app).listed(USER) == {"a.GET", "c.GET"}


def test_state_that_only_a_real_call_can_fill_decides_nothing(app):
    def load_org(org: str, request: Request):
        request.state.org = org

    def peek_org(request: Request, user=Depends(current_user)):
        request.state.org = request.path_params["org"]

    def member(request: Request, user=Depends(current_user)):
        if request.state.org != user:
            raise HTTPException(403)

    add(app, "/a/{org}", load_org, member)
    add(app, "/b/{org}", peek_org, member)
    add(app, "/c/{org}", load_org, member, admin_only)
    wire = serve(app)
    assert (wire.listed(), wire.listed(USER)) == (set(), {"a._org.GET", "b._org.GET"})


def test_a_guard_that_logs_the_url_or_reads_the_content_type(app, caplog):
    def json_only(request: Request, user=Depends(current_user)):
        assert str(request.url).startswith("http://testserver/")
        if request.headers.get("content-type") != "application/json":
            raise HTTPException(415)

    add(app, "/no-body", json_only)
    app.post("/body", dependencies=[Depends(json_only)])(lambda numbers=Body(): None)
    assert serve(app).listed(USER) == {"body.POST"}
    assert caplog.text.count("json_only looked for something that only a real call has") == 1


async def in_the_body(request):
    return (await request.json())["owner"]


async def in_the_form(request):
    return (await request.form())["owner"]


@pytest.mark.parametrize(
    "reach",
    [
        lambda request: request.path_params["id"],
        lambda request: request.path_params.get("id"),
        lambda request: dict(request.path_params),
        lambda request: request.query_params.get("owner"),
        lambda request: request.url.path,
        lambda request: int(request.url.path.split("/")[-1]),
        lambda request: request.headers.get("If-Match"),
        in_the_body,
        in_the_form,
    ],
)
def test_a_guard_that_reaches_for_arguments_leaves_it_to_the_others(app, reach):
    async def owner(request: Request, user=Depends(current_user)):
        found = reach(request)
        if reach in (in_the_body, in_the_form):
            await found
        raise HTTPException(403)

    add(app, "/a/{id}", owner)
    add(app, "/b/{id}", owner, admin_only)
    wire = serve(app, header_arguments=["If-Match"])
    assert (wire.listed(), wire.listed(USER)) == (set(), {"a._id.GET"})


def test_a_guard_that_reaches_for_nothing_the_route_has_decides(app):
    def check(request: Request, user=Depends(current_user), page: int = 1):
        if request.path_params.get("org") != user and request.url.scheme:
            raise HTTPException(403)

    add(app, "/a/{id}", check)
    add(app, "/b/{org}", check)
    add(app, "/c", check)
    assert serve(app).listed(USER) == {"b._org.GET"}


def test_a_header_that_is_an_argument_hides_nothing(app):
    def precondition(if_match: Annotated[str, Header()]):
        pass

    add(app, "/x", precondition, method="PUT")
    assert serve(app, header_arguments=["If-Match"]).listed() == {"x.PUT"}


def every_view(wire, headers=None):
    """(status, problem, headers) of each of the four views."""
    rpc = wire.rpc("rpc.discover", headers=headers)
    others = [
        wire.mcp("tools/list", headers=headers),
        wire.mcp("tools/list", headers=headers, version=LEGACY),
        wire.http.get("/discovery", headers=headers),
        wire.http.options("/x", headers=headers),
    ]
    problem = rpc.json()["error"]["data"]
    return [(problem["status"], problem, rpc.headers)] + [(r.status_code, r.json(), r.headers) for r in others]


def raising(error):
    def dependency(user=Depends(current_user)):
        raise error

    return dependency


@pytest.mark.parametrize("error", [RuntimeError("hunter2"), HTTPException(503, "hunter2")])
def test_a_guard_that_fails_fails_the_listing(app, caplog, error):
    app.add_exception_handler(Exception, lambda request, error: Response(status_code=400))
    add(app, "/open")
    add(app, "/x", raising(error))
    for status, problem, _ in every_view(serve(app, procedures=True), USER):
        assert (status, problem["code"], "hunter2" in str(problem)) == (500, "internal_server_error", False)
    assert [record.exc_info[1].__cause__ for record in caplog.records] == [error] * 5
    assert "The guard raising.dependency of GET /x failed" in caplog.text


@pytest.mark.parametrize("error", [ConnectionError(), HTTPException(503)])
def test_having_read_the_path_excuses_no_outage(app, error):
    def policy(request: Request, user=Depends(current_user)):
        assert request.url.path
        raise error

    add(app, "/x/{id}", policy)
    assert serve(app).http.get("/discovery", headers=USER).status_code == 500


def test_a_refusal_by_the_handler_for_every_exception(app):
    app.add_exception_handler(Exception, lambda request, error: Response(status_code=403))
    add(app, "/x", raises_its_own)
    wire = serve(app)
    assert (wire.listed(USER), wire.listed(ADMIN)) == (set(), {"x.GET"})


def test_a_404_decides_nothing_unless_another_guard_stands_on_it(app):
    deleted_user = raising(HTTPException(404))
    add(app, "/x", deleted_user)
    add(app, "/admin", lambda user=Depends(deleted_user): None)
    assert serve(app).listed(USER) == {"x.GET"}


def test_429_is_the_answer(app):
    add(app, "/x", raising(HTTPException(429, headers={"Retry-After": "7"})))
    assert {(status, headers["retry-after"]) for status, _, headers in every_view(serve(app), USER)} == {(429, "7")}


def require(app, headers, under="/"):
    @app.middleware("http")
    async def authenticate(request, call_next):
        if request.url.path.startswith(under) and request.headers.get("authorization") not in headers:
            return JSONResponse({"detail": "Who?"}, 401, {"WWW-Authenticate": "Basic"})
        request.state.user = request.headers.get("authorization")
        return await call_next(request)


def test_auth_in_middleware(app):
    @guard
    def is_admin(request: Request):
        if request.state.user != "Bearer admin":
            raise HTTPException(403)

    add(app, "/x")
    add(app, "/admin", is_admin)
    require(app, ["Bearer user", "Bearer admin"])
    wire = serve(app)
    assert {(status, headers["www-authenticate"]) for status, _, headers in every_view(wire)} == {(401, "Basic")}
    assert (wire.listed(USER), wire.listed(ADMIN)) == ({"x.GET"}, {"x.GET", "admin.GET"})


def test_survey_path_for_middleware_under_a_prefix(app):
    add(app, "/api/x")
    require(app, ["Bearer user"], under="/api")
    assert serve(app, survey_path="/api/survey").http.get("/discovery").status_code == 401


def test_a_mounted_apps_middleware_and_guards(app):
    mounted = FastAPI()
    add(mounted, "/user")
    add(mounted, "/admin", admin_only)
    require(mounted, ["Bearer user", "Bearer admin"])
    add(app, "/{anything}/discovery")
    app.mount("/m", mounted)
    wire = serve(app)
    assert wire.listed() == {"_anything.discovery.GET"}
    assert wire.listed(USER) == {"_anything.discovery.GET", "m.user.GET"}
    assert wire.listed(ADMIN) == {"_anything.discovery.GET", "m.user.GET", "m.admin.GET"}


def test_middleware_that_answers_a_survey_itself_fails_the_listing(app, caplog):
    add(app, "/x", admin_only)

    @app.middleware("http")
    async def cache(request, call_next):
        return Response("from the cache")

    assert serve(app).http.get("/discovery").status_code == 500
    assert "never reached the router" in caplog.text


def test_dependency_overrides(app):
    def plain():
        pass

    add(app, "/admin", admin_only)
    add(app, "/plain", plain)
    wire = serve(app)
    for overrides, listed in [
        ({current_user: lambda: "admin"}, {"admin.GET", "plain.GET"}),
        ({current_user: lambda: "user"}, {"plain.GET"}),
        ({admin_only: plain, plain: admin_only}, {"admin.GET"}),
        ({}, {"plain.GET"}),
    ]:
        app.dependency_overrides = overrides
        assert wire.listed() == listed


def test_a_lifespan_dependency_beneath_a_guard(app):
    def admins():
        yield {"admin"}

    # FastAPI 0.136 has no such scope, and runs it as any other.
    def check(known=Depends(admins, scope="lifespan"), user=Depends(current_user)):
        if user not in known:
            raise HTTPException(403)

    add(app, "/x", check)
    serve(app)
    with TestClient(app) as http:
        assert (Wire(http).listed(USER), Wire(http).listed(ADMIN)) == (set(), {"x.GET"})


def test_discovery_entry_and_options(app):
    @app.get("/orders/{id}", summary="An order", tags=["orders"], dependencies=[Security(scoped, scopes=[])])
    def get_order(id: int) -> int:
        """Its total."""

    add(app, "/orders/{id}", Security(scoped, scopes=["admin"]), method="DELETE")
    add(app, "/locked", admin_only)
    wire = serve(app, tools=["orders._id.GET"])
    entry = wire.http.get("/discovery", headers=USER).json()["routes"]["/orders/{id}"]["GET"]
    assert entry.pop("output")["type"] == entry.pop("input")["properties"]["id"]["type"] == "integer"
    assert entry == {
        "procedure": "orders._id.GET",
        "tool": "get_order",
        "title": "An order",
        "description": "Its total.",
        "tags": ["orders"],
        "read_only": True,
        "scopes": [],
    }
    for who, allow in [(USER, "GET, OPTIONS"), (ADMIN, "DELETE, GET, OPTIONS")]:
        reply = wire.http.options("/orders/42", headers=who)
        assert reply.json() == wire.http.get("/discovery", headers=who).json()["routes"]["/orders/{id}"]
        assert reply.headers["allow"] == allow
    visitor = wire.http.options("/orders/42")
    assert (visitor.status_code, visitor.headers["www-authenticate"]) == (401, "Bearer")
    assert wire.http.options("/locked", headers=USER).status_code == 403
    preflight = {"origin": "https://a.example", "access-control-request-method": "GET"}
    assert wire.http.options("/orders/42", headers=preflight).status_code == 405


def test_options_beside_static_files_at_the_root(app, tmp_path):
    add(app, "/x")
    app.mount("/", StaticFiles(directory=tmp_path))
    http = serve(app).http
    assert (http.options("/x").status_code, http.options("/page.html").status_code) == (200, 405)


def test_lists_are_private_and_in_a_stable_order(app):
    for path in ("/c", "/a", "/x"):
        add(app, path)
    wire = serve(app)
    result = wire.mcp("tools/list").json()["result"]
    assert [tool["name"] for tool in result["tools"]] == ["get_a", "get_c", "get_x"]
    assert (result["cacheScope"], result["ttlMs"]) == ("private", 0)
    replies = [wire.mcp("tools/list"), wire.rpc("rpc.discover"), wire.http.get("/discovery"), wire.http.options("/x")]
    assert {reply.headers["cache-control"] for reply in replies} == {"private, no-store"}


@pytest.mark.anyio
async def test_callers_who_list_at_once_never_see_each_others_list(app):
    arrived = []
    everyone = anyio.Event()

    async def slow_user(user=Depends(current_user)):
        arrived.append(user)
        if len(arrived) == 12:
            everyone.set()
        await everyone.wait()
        return user

    def only(name):
        async def check(user=Depends(slow_user)):
            await anyio.lowlevel.checkpoint()
            if user != name:
                raise HTTPException(403)

        return check

    for name in "abcd":
        add(app, f"/{name}", only(name))
    serve(app)
    seen = []

    async def ask(name, version):
        post = mcp_request("tools/list", version=version) if version else {"json": request("rpc.discover")}
        headers = post.get("headers", {}) | bearer(name)
        result = (await http.post("/mcp" if version else "/rpc", json=post["json"], headers=headers)).json()["result"]
        names = [each["name"] for each in result["tools" if version else "methods"]]
        seen.append(names == [f"get_{name}" if version else f"{name}.GET"])

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test") as http:
        with anyio.fail_after(30):
            async with anyio.create_task_group() as tasks:
                for name in "abcd":
                    for version in (None, LEGACY, "2026-07-28"):
                        tasks.start_soon(ask, name, version)
    assert seen == [True] * 12


class TestCost:
    def test_one_request_and_one_user_for_each_set_of_scopes(self, app):
        loads = []

        def load_user(needed: SecurityScopes, user=Depends(current_user)):
            loads.append(needed.scope_str)

        def policy(request: Request, user=Depends(load_user)):
            return request.url.path

        for number in range(60):
            add(app, f"/r{number}", Security(policy, scopes=["abc"[number % 3]]))
        seen = record_requests(app)
        assert len(serve(app).tools(headers=USER)) == 60
        assert (sorted(loads), seen) == (["a", "b", "c"], [("GET", "/discovery", "survey")])

    def test_only_what_is_about_to_be_listed_is_surveyed(self, app):
        add(app, "/x")
        add(app, "/no-tool", raising(RuntimeError()))
        seen = record_requests(app)
        wire = serve(app, tools=["x.GET"])
        assert wire.tool_reply("unknown").json()["error"]["code"] == -32602
        assert wire.mcp("server/discover").status_code == 200
        assert seen == []
        assert len(wire.tools(headers=USER)) == len(wire.http.options("/x", headers=USER).json()) == 1

    @pytest.mark.parametrize("kind", ["shared", "uncached", "by path", "by scope", "by route"])
    def test_a_handful_of_connections_at_most(self, app, kind):
        connections, peak, loads = [], [], []

        def connect():
            connections.append(1)
            peak.append(len(connections))
            try:
                yield
            finally:
                connections.pop()

        def user(db=Depends(connect, use_cache=kind != "uncached"), name=Depends(current_user)):
            loads.append(name)

        def by_path(request: Request, _=Depends(user)):
            assert request.url.path
            yield from connect()

        def by_scope(needed: SecurityScopes, _=Depends(user)):
            yield from connect()

        def by_route():
            def own(_=Depends(user)):
                yield from connect()

            return own

        for number in range(50):
            special = {"by path": by_path, "by scope": Security(by_scope, scopes=[str(number % 9)])}
            add(app, f"/r{number}", (special | {"by route": by_route()}).get(kind, user))
        assert len(serve(app).tools(headers=USER)) == 50
        assert (connections, loads) == ([], ["user"])
        # No more than one REST request holds, or listings could take a whole pool and wait for more.
        assert max(peak) == (1 if kind in ("shared", "uncached") else 2)


@pytest.mark.parametrize("attribute", ["context", "operation", "reads"])
def test_guards_may_set_attributes_of_their_own_on_the_request(app, attribute):
    @guard
    def sign_in(request: Request):
        setattr(request, attribute, request.headers.get("x-user"))

    @guard
    def require_ann(request: Request):
        if getattr(request, attribute) != "ann":
            raise HTTPException(403)

    app.get("/x", operation_id="x", dependencies=[Depends(sign_in), Depends(require_ann)])(lambda: 1)
    wire = serve(app)
    assert (wire.listed({"x-user": "ann"}), wire.listed({"x-user": "bob"})) == ({"x.GET"}, set())
