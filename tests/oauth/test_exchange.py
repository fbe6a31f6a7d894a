"""What follows when the app, or the operator's exchange function, no longer accepts a user."""

from typing import Annotated

import pytest
from fastapi import Depends, Header, HTTPException

from fastapi_toa import OAuth, tool
from tests.support.oauth import RESOURCE
from tests.support.wire import bearer, serve


class Sessions:
    """An app whose tokens are sessions that it can end."""

    def __init__(self, app, issuer):
        self.live, self.made, self.tried, self.refusal, self.takes_new = set(), 0, [], None, True

        async def exchange(caller):
            if self.refusal:
                raise self.refusal
            self.made += 1
            self.live |= {f"session{self.made}"} if self.takes_new else set()
            return f"session{self.made}"

        def signed_in(authorization: Annotated[str, Header()]):
            self.tried.append(session := authorization.removeprefix("Bearer "))
            if session not in self.live:
                raise HTTPException(401)

        @app.get("/notes", dependencies=[Depends(signed_in)])
        @tool
        def read():
            return {}

        @app.post("/notes", dependencies=[Depends(signed_in)])
        @tool(scopes=["write"])
        def write():
            return {}

        @app.get("/news")
        @tool
        def news():
            return {}

        self.wire = serve(app, tools=None, oauth=OAuth(resource=RESOURCE, issuer=issuer.url, exchange=exchange))
        self.headers = bearer(issuer.token(scopes=["write"]))

    def call(self, name):
        return self.wire.tool(name, headers=self.headers)


@pytest.fixture
def logged_out(app, issuer):
    sessions = Sessions(app, issuer)
    assert sessions.call("read").status == 200
    sessions.live.clear()
    sessions.tried.clear()
    return sessions


def test_a_read_is_tried_again_with_a_new_token(logged_out):
    assert [logged_out.call("read").status for _ in range(2)] == [200, 200]
    assert logged_out.tried == ["session1", "session2", "session2"]


def test_a_read_is_tried_again_only_once(logged_out):
    logged_out.takes_new = False
    assert (logged_out.call("read").status, logged_out.tried) == (401, ["session1", "session2"])


def test_a_write_is_not_repeated_and_the_next_has_a_new_token(logged_out):
    assert [logged_out.call("write").status for _ in range(2)] == [401, 200]
    assert logged_out.tried == ["session1", "session2"]


def test_a_listing_is_tried_again_too(logged_out):
    assert logged_out.wire.tools(headers=logged_out.headers).keys() == {"read", "write", "news"}


def test_an_exchange_that_raises_401_or_403_refuses(app, issuer, caplog):
    sessions = Sessions(app, issuer)
    sessions.refusal = HTTPException(401, "No user 7")
    reply = sessions.wire.tool_reply("read", headers=sessions.headers)
    assert (reply.status_code, reply.json()["code"], "No user" in reply.text) == (401, "exchange_refused", False)
    assert 'error="invalid_token"' in reply.headers["www-authenticate"]
    sessions.refusal = HTTPException(403)
    problem = sessions.call("read").problem
    assert (problem["status"], problem["code"]) == (403, "exchange_refused")
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    sessions.refusal = HTTPException(500)
    assert (sessions.call("read").problem["code"], sessions.tried) == ("exchange_failed", [])


def test_an_exchange_that_is_not_async_is_named(app, issuer):
    app.get("/ping")(tool(name="ping")(lambda: 1))
    wire = serve(app, oauth=OAuth(resource=RESOURCE, issuer=issuer.url, exchange=lambda caller: "token"))
    assert "must be an async function" in wire.tool("ping", headers=bearer(issuer.token())).problem["detail"]
