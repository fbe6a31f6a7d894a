"""What the app's password route may return, and what follows when it fails."""

import asyncio
import threading
from typing import Annotated

import pytest
from fastapi import BackgroundTasks, Depends, Form, HTTPException, Request
from fastapi.responses import JSONResponse
from jose import jwt

from fastapi_toa import Limits, SignedToken
from fastapi_toa.signin.store import attempts
from tests.support.signin import JWT_KEY, PASSWORDS, Agent, app_token, error, rows_in, visit

# The app accepts this token, so only our reading of the response can refuse it.
TOKEN = app_token("ann")
IMPATIENT = {"limits": Limits(stream_seconds=0.5)}


def credentials(username: Annotated[str, Form()], password: Annotated[str, Form()]):
    return username, password


def answering(make, answer):
    site = make(password_path="/session")
    site.app.post("/session", dependencies=[Depends(credentials)])(lambda: answer)
    return site


def login_page(site, address="203.0.113.1"):
    return visit(site.http(client=(address, 1)), "/oauth/login")


@pytest.mark.parametrize(
    "answer",
    [
        {"token": TOKEN, "token_type": "Bearer", "role": "user", "permissions": {"chat": {"temporary": True}}},
        *({name: TOKEN} for name in ("accessToken", "AccessToken", "access-token", "authToken", "jwt", "JWTToken")),
        {"access": TOKEN, "refresh": "other"},
        {"token": f"Bearer {TOKEN}"},
        {"code": 200, "msg": "ok", "success": True, "error": None, "data": {"accessToken": TOKEN}},
        {"user": {"email": "ann@example.com", "token": TOKEN}},
        {"tokens": {"refresh": {"token": "other"}, "access": {"token": TOKEN}}},
        {"token": "other", "data": {"access_token": TOKEN}},
        {"token": TOKEN, "csrf_token": "other", "access": ["read"]},
        {"token": TOKEN, "mfa_required": False, "mfa": {"enabled": False}, "otp_status": "disabled"},
        {"token": TOKEN, "mfa_verified": True, "status": "mfa_not_required"},
        {"access_token": TOKEN, "user": {"mfa_enabled": True, "status": "pending"}},
        JSONResponse({"access_token": TOKEN}, 202),
    ],
)
def test_the_usual_spellings_of_a_token_sign_the_user_in(make, answer):
    assert answering(make, answer).connected().call("me").value == {"name": "ann"}


@pytest.mark.parametrize("name", ["token", "access_token"])
@pytest.mark.parametrize(
    "challenge",
    [
        {"mfa_required": True},
        {"requires2FA": True},
        {"isMFARequired": 1},
        {"twoFactor": True},
        {"mfa": {"methods": ["totp"]}},
        {"otp_verified": False},
        {"ChallengeName": "SMS"},
        {"status": "OTP_SENT"},
        {"token_type": "pre-auth"},
        {"message": "Enter the code from your phone"},
        {"data": {"next_step": "totp"}},
        {"user": {"needs_2fa": True}},
    ],
)
def test_a_second_factor_challenge_signs_nobody_in(make, name, challenge, caplog):
    page = login_page(answering(make, {name: TOKEN} | challenge)).sign_in()
    assert (page.status, "needs a second step" in page.text) == (400, True)
    assert "login_url" in caplog.text
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    "answer",
    [
        *({name: TOKEN} for name in ("csrf_token", "csrfToken", "refresh_token", "temp_token", "mfa_token")),
        {"csrf": {"token": TOKEN}},
        {"token": "a CSRF token"},
        {"token": "a-csrf-token"},
        {"token": TOKEN, "type": "csrf"},
        {"token": TOKEN, "access_token": None},
        {"token": TOKEN, "error": "Wrong password"},
        {"token": TOKEN, "status": "password_change_required"},
        {"success": False, "data": {"token": TOKEN}},
        {"code": 401, "data": {"access_token": TOKEN}},
        {"data": [{"token": TOKEN}]},
        JSONResponse({"token": TOKEN}, 202),
    ],
)
def test_a_failure_or_another_kind_of_token_signs_nobody_in(make, answer, caplog):
    assert login_page(answering(make, answer)).sign_in().status == 400
    assert "did not sign the user in" in caplog.text
    assert TOKEN not in caplog.text


@pytest.mark.parametrize("exchange", [SignedToken(JWT_KEY), None])
def test_a_refused_agent_is_explained_and_the_logs_remedy_works(make, exchange, caplog):
    def subject(request: Request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not token or "id" not in (claims := jwt.decode(token, JWT_KEY)):
            raise HTTPException(401)
        return claims["id"]

    def site_with(exchange):
        site = make(password_path="/session", subject=subject, grantable=None, oauth={"exchange": exchange})
        answer = {"token": jwt.encode({"id": "ann"}, JWT_KEY)}
        site.app.post("/session", dependencies=[Depends(credentials)])(lambda: answer)
        return site

    answer = site_with(exchange).agent().page().allow().answer
    assert answer["error"] == "access_denied"
    assert answer["error_description"].startswith("The app did not accept an agent for this account.")
    assert "status 401" in caplog.text
    assert ("claims=" if exchange else "Give OAuth an exchange=") in caplog.text
    assert site_with(SignedToken(JWT_KEY, claims=lambda caller: {"id": caller.subject})).connected().status() == 200


def test_scopes_that_only_the_users_own_token_has_are_explained(make, caplog):
    def grantable(request: Request):
        return [] if "toa.caller" in request.scope else ["read", "write"]

    answer = make(grantable=grantable).agent().page().allow().answer
    assert "none of the requested access" in answer["error_description"]
    assert "have grantable read the app's records" in caplog.text


def failing(make, store, failure, *, only_when_wrong=False):
    """A site whose password route raises `site.failure`, and counts its calls in `site.reached`."""
    site = make(store, password_path="/session")
    site.failure, site.reached = failure, 0

    @site.app.post("/session")
    async def session(given: Annotated[tuple, Depends(credentials)]):
        site.reached += 1
        is_right = given == ("ann", PASSWORDS["ann"])
        if site.failure and not (is_right and only_when_wrong):
            raise site.failure
        if not is_right:
            raise HTTPException(401)
        return {"token": TOKEN}

    return site


FAILURES = [(HTTPException(429), 429), (HTTPException(503), 424), (RuntimeError(), 424)]


@pytest.mark.parametrize(("failure", "status"), FAILURES)
def test_retrying_while_the_login_fails_locks_nobody_out(make, store, failure, status):
    site = failing(make, store, failure)
    assert [login_page(site).sign_in().status for _ in range(22)] == [status] * 22
    assert (site.reached, len(rows_in(store)["toa_attempts"])) == (22, 1)
    site.failure = None
    assert login_page(site).sign_in().status == 303
    assert rows_in(store)["toa_attempts"] == []


def test_retrying_while_subject_fails_locks_nobody_out(site):
    site.interfere = lambda request: 1 / 0
    assert [login_page(site).sign_in().status for _ in range(12)] == [424] * 12
    site.interfere = lambda request: None
    assert login_page(site).sign_in().status == 303


@pytest.mark.parametrize("failure", [failure for failure, _ in FAILURES])
def test_a_login_that_fails_on_wrong_passwords_gives_no_free_guess(make, store, failure):
    site = failing(make, store, failure, only_when_wrong=True)
    page = login_page(site)
    for number in range(14):
        page.sign_in(password=f"guess {number}")
    assert "Too many wrong passwords" in page.sign_in().text
    assert site.reached == 10
    assert "guess" not in repr(rows_in(store))


def test_a_guesser_at_the_limit_cannot_test_for_the_password_that_the_user_typed(make, store):
    site = failing(make, store, HTTPException(503))
    assert login_page(site).sign_in().status == 424
    site.failure = None
    guesser = login_page(site)
    assert [guesser.sign_in(password=f"guess {number}").status for number in range(10)] == [400] * 9 + [429]
    assert guesser.sign_in().status == 429


@pytest.mark.parametrize("where", ["async route", "def route", "subject"])
def test_the_page_answers_when_the_login_hangs(make, where, caplog):
    site, released = make(password_path="/session", toa=IMPATIENT), threading.Event()

    def block():
        assert released.wait(60)
        return "ann"

    async def sleep():
        while not released.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    if where == "subject":
        site.app.dependency_overrides[site.current_user] = block
    hangs = {"async route": [Depends(sleep)], "def route": [Depends(block)]}.get(where, [])
    site.app.post("/session", dependencies=[Depends(credentials), *hangs])(lambda: {"token": TOKEN})
    with site.http() as http:
        page = visit(http, "/oauth/login").sign_in()
        released.set()
        assert (page.status, "Try again shortly" in page.text) == (424, True)
        assert "was not answered within 0.5 seconds" in caplog.text
        assert page.sign_in().status == 303


def test_attempts_that_still_hang_are_not_called_wrong(make, monkeypatch):
    monkeypatch.setattr(attempts, "MAX_PER_NAME_AND_ADDRESS", 1)
    monkeypatch.setattr(attempts, "_PENDING_TIMEOUT", 0)
    site, meanwhile = make(password_path="/session"), []

    @site.app.post("/session", dependencies=[Depends(credentials)])
    def session():
        meanwhile.append(login_page(site).sign_in())
        return {"token": TOKEN}

    assert login_page(site).sign_in().status == 303
    assert [(page.status, "still being checked" in page.text) for page in meanwhile] == [(429, True)]


def test_a_background_task_that_hangs_does_not_stop_the_login(make):
    site = make(password_path="/session", toa=IMPATIENT)

    @site.app.post("/session", dependencies=[Depends(credentials)])
    async def session(tasks: BackgroundTasks):
        tasks.add_task(asyncio.Event().wait)
        return {"token": TOKEN}

    assert login_page(site).sign_in().status == 303


def test_a_subject_that_hangs_ends_no_grant(make):
    site = make(toa=IMPATIENT)
    agent = Agent(site.http()).connect()

    async def hang():
        await asyncio.Event().wait()

    site.app.dependency_overrides[site.current_user] = hang
    assert error(agent.refresh()) == (200, None)
    site.app.dependency_overrides.clear()
    assert agent.status() == 200
