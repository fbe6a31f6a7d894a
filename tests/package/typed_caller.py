"""The public API as typed code uses it. scripts/check-package holds it to strict mypy."""

from datetime import timedelta
from typing import Annotated, assert_type

from fastapi import Depends, FastAPI, Request

from fastapi_toa import (
    Caller,
    ConfigurationError,
    Limits,
    OAuth,
    Operation,
    SignedToken,
    SignIn,
    Toa,
    TokenExchange,
    current_caller,
    guard,
    include_toa,
    tool,
)
from fastapi_toa.testing import Client, LocalIssuer, RefusedError, SignedInClient

app = FastAPI()


@guard
def signed_in(request: Request) -> str:
    return "alice"


@guard(False)
async def audit(request: Request) -> None: ...


@app.get("/a")
@tool
def bare(n: int) -> int:
    return n


@tool(name="b", read_only=True, scopes=["read"])
@app.post("/b")
def with_options(caller: Annotated[Caller | None, Depends(current_caller)]) -> str:
    return caller.subject if caller else ""


async def exchange(caller: Caller) -> str:
    return " ".join(caller.scopes)


def is_public(operation: Operation) -> bool:
    return operation.read_only and "admin" not in operation.tags


def use(issuer: LocalIssuer, request: Request) -> None:
    assert_type(bare(1), int)
    assert_type(with_options(None), str)
    assert_type(signed_in(request), str)
    include_toa(app, rpc=False, discovery=False, search=True, oauth=False, secret_key="key")
    include_toa(app, mcp=False, search=False, tools=lambda operation: operation.effect != "delete")
    OAuth(resource="r", issuer="i", exchange=TokenExchange("id", "secret", resource="api"))
    OAuth(resource="r", issuer="i", exchange=SignedToken("key", claims=lambda caller: {"name": caller.subject}))
    oauth = OAuth(resource="r", issuer=issuer.url, exchange=exchange, max_chain_age=timedelta(hours=1))
    try:
        toa = include_toa(app, procedures=is_public, tools=["a.GET"], oauth=oauth, limits=Limits(batch=5))
        assert_type(toa, Toa)
        assert_type([each.tool.name for each in toa.registry if each.tool], list[str])
        with Client(app, token=issuer.token("alice", scopes=["read"])) as client:
            client.call_tool("bare", n=1)
    except RefusedError as refused:
        assert_type(refused.code, str | None)
    except ConfigurationError:
        # Strict mypy reports an ignore that is not needed, so these two lines must stay errors.
        include_toa(app, rpc=1)  # type: ignore[arg-type]
        bare("one")  # type: ignore[arg-type]


async def sign_in_and_shape() -> None:
    sign_in = SignIn(subject=signed_in, password_path="/login", store="sqlite://", grant_lifetime=timedelta(days=1))
    include_toa(
        app,
        tools={"a.GET": tool(hide=["token"], fixed={"n": 1}, fields=True, links=True, confirm="Sure?")},
        search=lambda operation: operation.read_only and tool(hide=["**.password"]),
        oauth=OAuth(resource="r", issuer=sign_in, exchange=SignedToken("key")),
        secret_key=["new", "old"],
        survey_prefixes=["/admin"],
    )
    with SignedInClient(app, "alice", "password", confirm=True) as agent:
        agent.call_found(agent.search("b")[0], {"n": 1})
    assert_type(await sign_in.revoke("alice"), int)
