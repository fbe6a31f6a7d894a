"""A redirect is a success only where the endpoint gave it."""

import pytest
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from tests.support.wire import serve


class NotSignedInError(Exception): ...


def to_login(*_):
    return RedirectResponse("/login", 303)


def raising(error):
    def function():
        raise error

    return function


def answering(app, response):
    @app.middleware("http")
    async def answer(request, call_next):
        return response


def outcome(app, procedure="x.DELETE"):
    wire = serve(app, tools=[procedure])
    return wire.both(procedure, *(each.tool.name for each in wire.toa.registry if each.tool))


@pytest.mark.parametrize("method", ["DELETE", "GET"])
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_middleware_redirects(app, method, status):
    app.api_route("/x", methods=[method], name="x")(lambda: pytest.fail("The route ran"))
    answering(app, RedirectResponse("/login", status))
    problem = outcome(app, f"x.{method}").problem
    assert (problem["status"], problem["code"], problem["location"]) == (status, "redirected", "/login")


def test_a_mounted_apps_middleware_redirects(app):
    app.mount("/m", mounted := FastAPI())
    mounted.delete("/x", name="x")(lambda: None)
    answering(mounted, to_login())
    assert outcome(app, "m.x.DELETE").problem["code"] == "redirected"


@pytest.mark.parametrize("error", [HTTPException(401), NotSignedInError()], ids=repr)
@pytest.mark.parametrize("by", ["handler", "middleware"])
@pytest.mark.parametrize("raised_in", ["dependency", "endpoint"])
def test_a_refusal_that_is_turned_into_a_redirect(app, error, by, raised_in):
    dependencies = [Depends(raising(error))] if raised_in == "dependency" else []
    app.delete("/x", dependencies=dependencies)(raising(error))
    if by == "handler":
        app.add_exception_handler(type(error), to_login)
    else:

        @app.middleware("http")
        async def redirect(request, call_next):
            try:
                response = await call_next(request)
            except NotSignedInError:
                return to_login()
            return to_login() if response.status_code == 401 else response

    assert outcome(app).problem["code"] == "redirected"


def test_a_dependency_redirects(app):
    app.delete("/x", name="x", dependencies=[Depends(raising(HTTPException(303, headers={"location": "/login"})))])(
        lambda: None
    )
    assert outcome(app).problem["code"] == "redirected"


@pytest.mark.parametrize("endpoint", [lambda: to_login(), raising(HTTPException(303, headers={"location": "/login"}))])
def test_the_endpoints_own_redirect_is_its_result(app, endpoint):
    app.delete("/x", name="x")(endpoint)
    app.middleware("http")(lambda request, call_next: call_next(request))
    assert outcome(app).value == {"status": 303, "location": "/login"}


def test_middleware_redirects_after_the_endpoint_has_run(app):
    @app.middleware("http")
    async def redirect(request, call_next):
        await call_next(request)
        return to_login()

    app.delete("/x", name="x")(lambda: None)
    assert outcome(app).value["status"] == 303


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_cache_or_a_replay_answers_for_the_route(app, method):
    app.api_route("/x", methods=[method], name="x")(lambda: pytest.fail("The route ran"))
    answering(app, JSONResponse({"id": 1}))
    assert outcome(app, f"x.{method}").value == {"id": 1}


def test_a_page_in_place_of_a_write(app):
    app.delete("/x", name="x")(lambda: pytest.fail("The route ran"))
    answering(app, HTMLResponse("<form>Sign in</form>"))
    assert outcome(app).problem["code"] == "page_in_place_of_result"


@pytest.mark.parametrize("status", [301, 307, 308])
@pytest.mark.parametrize("model", [None, dict[str, int]])
@pytest.mark.parametrize("raises", [False, True])
def test_a_write_that_its_endpoint_sends_elsewhere_is_no_success(app, status, model, raises):
    moved = raising(HTTPException(status, headers={"location": "/v2/x"}))
    app.post("/x", name="x", response_model=model)(moved if raises else lambda: RedirectResponse("/v2/x", status))
    problem = outcome(app, "x.POST").problem
    assert (problem["status"], problem["code"], problem["location"]) == (status, "redirected", "/v2/x")
    assert "may not have taken effect" in problem["detail"]
    assert "did run" not in problem["detail"]


def test_a_read_that_its_endpoint_sends_elsewhere_gives_the_address(app):
    app.get("/x", name="x")(lambda: RedirectResponse("/v2/x"))
    assert outcome(app, "x.GET").value == {"status": 307, "location": "/v2/x"}
