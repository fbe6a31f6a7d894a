"""A credential reaches no model, wherever it is in a response."""

import base64
import html
import json
from typing import Literal
from urllib.parse import quote, quote_plus

import jsonschema
import pytest
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.security import APIKeyHeader, APIKeyQuery
from pydantic import BaseModel, SecretStr, ValidationError

from fastapi_toa import OAuth, tool
from tests.support.wire import bearer, messages_in, serve

HIDDEN = "[hidden]"
TOKEN = "k9X2mQ7vLp4RtY8wZc3N"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.c2lnbmF0dXJlLW9mLWFubg"
AWKWARD = 'Zq81+/x "é\\<&> %41\nend='


class Echo:
    """One tool that returns whatever it was last given."""

    def __init__(self, settings=None, **options):
        app = FastAPI()
        app.get("/x")(tool(name="x", **options)(lambda key="": self.response))
        self.wire = serve(app, **settings or {})

    def __call__(self, response, **options):
        self.response = response
        outcome = self.wire.tool("x", **options)
        return outcome.problem or outcome.value


@pytest.fixture(scope="module")
def echo():
    return Echo()


def raw(text, media_type="application/json", status=200):
    return Response(text, status, media_type=media_type)


def test_by_name(echo):
    passwords = ["password", "dbPassword", "PASSWD", "pass_phrase", "ssh-private-key", "Private Key", "user[password]"]
    passwords += [
        "password_hash",
        "passcode",
        "db_pwd",
        "otp_code",
        "cvv",
        "mnemonic",
        "recovery_codes",
        "privateKeyPem",
    ]
    tokens = ["token", "accessToken", "CLIENT_SECRET", "api_key", "apikey", "X-Api-Key", "secretKey", "aws_access_key"]
    tokens += ["Authorization", "nextcloud_token", "pagerduty_api_key", "homepageSecret", "async_token", "tokens"]
    tokens += ["page_access_token", "signing_key", "credentials", "connection_string", "session_cookie", "token_hash"]
    for name, value in [(name, "a b") for name in passwords] + [(name, TOKEN) for name in tokens]:
        assert echo({"rows": [{name: value, "id": 1}]}) == {"rows": [{name: HIDDEN, "id": 1}]}
    assert echo({"api_keys": [TOKEN], "authorization": f"Basic {TOKEN}"}) == {
        "api_keys": [HIDDEN],
        "authorization": HIDDEN,
    }
    assert echo.wire.procedure("x.GET").value["api_keys"] == [TOKEN]


def test_a_value_that_only_looks_like_a_credential_stays(echo):
    cursors = ["next_token", "nextPageToken", "NEXTPAGETOKEN", "cursor_token", "continuationToken", "sync_token"]
    value = dict.fromkeys(
        [*cursors, "token_type", "password_hint", "secret_name", "key", "id", "boarding_pass", "pin"], TOKEN
    ) | {
        "token": "fifteen-letters",
        "secret": "a sentence of many words",
        "password": None,
        "has_password": True,
        "new_password": "",
        "max_tokens": 12345678901234567890,
        "tokens": ["internationalization", "ĠInternationalization", "▁characteristically"],
        "secrets": {"id": TOKEN},
        "code": "login(password=password)\npassword: str\nsurveyJson.page.title",
        "urls": ["http://host:8080/@ann", "https://host:80?to=a@b.example", "ssh://git@host/x", "http://[::1]:80/@a"],
    }
    assert echo(value) == value


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Use {JWT}.", "Use [hidden]."),
        (f"Bearer%20{JWT}&x", "Bearer%20[hidden]&x"),
        ("postgresql+asyncpg://app:pa/w0rd@db:5432/shop", "postgresql+asyncpg://app:[hidden]@db:5432/shop"),
        ("redis://:hunter2@cache and amqp://a:12345@mq/", "redis://:[hidden]@cache and amqp://a:[hidden]@mq/"),
        ("postgres://app:p@ss@db/shop", "postgres://app:[hidden]@db/shop"),
        (f"https://x/a?b=1&api_key={TOKEN}&c=2", "https://x/a?b=1&api_key=[hidden]&c=2"),
        ("Server=db;Password=hunter2;Pool=1", "Server=db;Password=[hidden];Pool=1"),
        ('{"db": {"password": "a\\"b"}, "n": 1.50}', '{"db": {"password": "[hidden]"}, "n": 1.50}'),
        (json.dumps([json.dumps({"token": TOKEN})]), r'["{\"token\": \"[hidden]\"}"]'),
        ("Sent {'user': 'ann', 'password': 'a b'}", "Sent {'user': 'ann', 'password': '[hidden]'}"),
    ],
)
def test_within_a_string_a_key_and_a_text(echo, text, shown):
    assert echo({"note": text}) == {"note": shown}
    assert echo({text: 1}) == {shown: 1}
    assert echo(PlainTextResponse(text)) == shown
    assert echo(JSONResponse({"detail": text}, 409))["detail"] == shown


def test_keys_that_are_masked_stay_apart(echo):
    assert list(echo({JWT: 1, JWT + "x": 2}).values()) == [1, 2]


def test_json_that_spells_it_with_escapes_or_twice(echo):
    assert echo(raw(r'{"\u0070assword": "a"}')) == {"password": HIDDEN}
    assert echo(raw(r'["ftp:\/\/a:b@c"]')) == ["ftp://a:[hidden]@c"]
    echo(raw('{"password": "hunter2", "password": null}'))
    assert "hunter2" not in echo.wire.tool_reply("x").text


@pytest.mark.parametrize(
    ("media_type", "text"),
    [
        ("text/plain", "USER=ann\nDB_PASSWORD={}\nPORT=1\n"),
        ("application/yaml", "db:\n  password: {}\n  port: 1\n"),
        ("application/toml", 'api_key = "{}"\n'),
        ("application/xml", "<user><password>{}</password> <name>ann</name></user>"),
        ("application/x-www-form-urlencoded", "access_token={}&scope=repo"),
        ("application/json", '{{"score": NaN, "token": "x", "cut": {{"token": "{}"'),
        ("text/csv", 'name,"API key",note\r\n"a,b",{},"two\nlines"\r\n"c",,\r\n'),
        ("text/csv", "name;password\nann;{}\n"),
    ],
)
def test_other_formats(echo, media_type, text):
    assert echo(raw(text.format(TOKEN), media_type)) == text.format(HIDDEN)


def test_a_redirect_a_stream_and_its_progress(echo):
    location = echo(RedirectResponse(f"https://app/cb#access_token={TOKEN}&state=1"))["location"]
    assert location == "https://app/cb#access_token=[hidden]&state=1"
    echo(raw(f'data: {{"token": "{TOKEN}"}}\n\ndata: use {JWT}\n\n', "text/event-stream"))
    *progress, last = messages_in(echo.wire.tool_reply("x", meta={"progressToken": 1}))
    assert [each["params"]["message"] for each in progress] == ['{"token":"[hidden]"}', "use [hidden]"]
    assert last["result"]["structuredContent"] == {"result": [{"token": HIDDEN}, "use [hidden]"]}


@pytest.mark.parametrize("media_type", ["application/json", "application/problem+json"])
def test_a_refusal(echo, media_type):
    body = {"detail": "No", "record": {"apiKey": TOKEN}, "password": ["This field is required."]}
    told = json.dumps(echo(raw(json.dumps(body), media_type, 409)))
    assert (TOKEN in told, HIDDEN in told, "is required" in told) == (False, True, True)


def test_reveal():
    value = {"key": {"apiToken": TOKEN, "url": JWT}, "password": "a"}
    assert Echo(reveal=["key.api_token"])(value) == {"key": {"apiToken": TOKEN, "url": HIDDEN}, "password": HIDDEN}
    assert Echo(reveal=["key"])(value) == value | {"password": HIDDEN}
    everything = Echo(reveal=True, hide=["password"])
    assert everything(value) == {"key": value["key"]}
    assert Echo(reveal=True)(PlainTextResponse(JWT)) == JWT


def test_what_the_output_schema_lists_stays_so_that_the_result_fits(app):
    class Policy(BaseModel):
        change_password: Literal["always", "never"]
        password: str
        mode: Literal["strictly"]

    @app.get("/policy")
    @tool(fixed={"secret": "strictly"})
    def policy(secret: str) -> Policy:
        return Policy(change_password="never", password="never", mode="strictly")

    wire = serve(app)
    value = wire.tool("policy").value
    assert value == {"change_password": "never", "password": HIDDEN, "mode": "strictly"}
    jsonschema.validate(value, wire.tools()["policy"]["outputSchema"])


class TestWhatWeSent:
    def test_a_fixed_secret_in_any_spelling_is_not_even_revealed(self):
        echo = Echo(fixed={"key": SecretStr(AWKWARD)}, reveal=True)
        once = [quote(AWKWARD), quote_plus(AWKWARD), html.escape(AWKWARD), json.dumps(AWKWARD)[1:-1]]
        once += [repr(AWKWARD)[1:-1], repr(AWKWARD.encode())[2:-1], quote(AWKWARD).replace("%2B", "%2b")]
        for text in [AWKWARD, *once, quote(quote(AWKWARD)), json.dumps(once[3])[1:-1]]:
            assert echo({"a": f"({text})"}) == {"a": "([hidden])"}
            assert echo(PlainTextResponse(f"({text})")) == "([hidden])"
            assert echo(PlainTextResponse(f"({text})", 400))["detail"] == "([hidden])"

    def test_a_short_secret_is_masked_only_as_a_whole_word_and_ordinary_values_stay(self):
        assert Echo(fixed={"key": SecretStr("cat")})(["cat", "a cat.", "catalog"]) == [HIDDEN, "a [hidden].", "catalog"]
        assert Echo(fixed={"key": TOKEN})({"workspace": TOKEN}) == {"workspace": TOKEN}

    def test_in_a_file(self):
        echo = Echo(fixed={"key": SecretStr(TOKEN)})
        assert echo(raw(b"\xff" + TOKEN.encode(), "application/pdf"))["code"] == "unreadable_result"
        echo.response = raw(f"a {TOKEN}", "application/octet-stream")
        assert base64.b64decode(echo.wire.tool_result("x")["content"][0]["resource"]["blob"]) == b"a [hidden]"

    @pytest.mark.parametrize("token", [TOKEN, "ann"])
    def test_the_exchanged_token(self, issuer, token):
        async def exchange(caller):
            return token

        echo = Echo({"oauth": OAuth(resource=issuer.resource, issuer=issuer.url, exchange=exchange)}, reveal=True)
        told = echo({"sent": f"Bearer {token}", "user": "ann"}, headers=bearer(issuer.token()))
        assert (token in told["sent"], told["user"]) == (False, "ann")

    def test_the_callers_own_credentials_unless_revealed(self, app):
        schemes = [Depends(APIKeyHeader(name="X-Pass")), Depends(APIKeyQuery(name="k"))]
        values = [f"{number}{TOKEN}" for number in range(6)]
        app.get("/a", dependencies=schemes)(tool(name="a")(lambda: values))
        app.get("/b", dependencies=schemes)(tool(name="b", reveal=True)(lambda: values))
        cookie = f"sessionid={values[3]}; team={values[5]}"
        headers = bearer(values[0]) | {"x-pass": values[1], "x-auth-token": values[2], "cookie": cookie}
        wire = serve(app)
        told = [wire.tool(name, headers=headers, query={"k": values[4]}).value for name in "ab"]
        assert told == [[HIDDEN] * 5 + values[5:], values]

    @pytest.mark.parametrize("status", [200, 400, 422, 500])
    @pytest.mark.parametrize("shape", ["errors", "body", "text", "pydantic"])
    def test_a_fixed_secret_whatever_the_validation_handler_answers(self, app, status, shape):
        class Charge(BaseModel):
            partner: str
            amount: int
            signature: str
            pin: int

        @app.exception_handler(RequestValidationError)
        def handle(request: Request, error: RequestValidationError):
            if shape == "pydantic":
                with pytest.raises(ValidationError) as raised:
                    Charge.model_validate(error.body)
                return JSONResponse({"message": str(raised.value)}, max(status, 400))
            if shape == "text":
                return PlainTextResponse(str(error.errors()), status)
            return JSONResponse({"problems": error.errors(), "got": error.body if shape == "body" else None}, status)

        # A 200 response is a result, in which only what is marked as a secret can be told from other values.
        signature = SecretStr(TOKEN) if status == 200 else TOKEN

        @app.post("/charges")
        @tool(fixed={"partner": SecretStr("Zq81-live"), "signature": signature, "pin": 1}, output_schema=False)
        def charge(body: Charge): ...

        sent = serve(app).tool_reply("charge").text
        assert ("Zq81" in sent, TOKEN[-8:] in sent, "amount" in sent) == (False, False, True)


def test_a_large_call_that_lacks_three_fields_is_told_which(app):
    class Article(BaseModel):
        text: str
        title: str
        author: str
        year: int

    @app.post("/articles")
    def publish(article: Article):
        raise HTTPException(409, {"message": "Taken", "article": article.model_dump()})

    wire, text = serve(app), "x" * 400_000
    problem = wire.tool("publish", {"text": text}).problem
    assert [error["argument"] for error in problem["errors"]] == ["title", "author", "year"]
    problem = wire.tool("publish", {"text": text, "title": "a", "author": "b", "year": 1}).problem
    assert (problem["detail"], problem["shortened"]) == ("Taken", True)
    assert problem["body"]["detail"]["article"] == {"title": "a", "author": "b", "year": 1}
