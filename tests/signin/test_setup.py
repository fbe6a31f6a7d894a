"""Set-ups that cannot work are refused, and doubtful ones are reported."""

import asyncio
import subprocess
import sys
from datetime import timedelta
from typing import Annotated

import pytest
from fastapi import FastAPI, Form, Security
from fastmcp.server.auth import TokenVerifier
from pydantic import BaseModel

from fastapi_toa import ConfigurationError, OAuth, SignIn, TokenExchange, tool
from tests.support.signin import ORIGIN, SECRET_KEY, Site


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"toa": {"secret_key": "short"}}, "32 characters"),
        ({"toa": {"secret_key": None}}, "secret_key"),
        ({"toa": {"rpc": "/oauth/token"}}, "rpc="),
        ({"password_path": None}, "exactly one"),
        ({"password_path": "/login", "login_url": "/in"}, "exactly one"),
        ({"login_url": "in"}, "login_url"),
        ({"login_url": "//evil.example"}, "login_url"),
        ({"login_url": "javascript:a"}, "login_url"),
        ({"password_path": "/nowhere"}, "no POST route"),
        ({"password_path": "/me"}, "no POST route"),
        ({"password_path": "/refunds"}, "`password`"),
        ({"client_document_origins": ["http://agent.example"]}, "may use http"),
        ({"client_document_origins": ["http://127.0.0.2"]}, "may use http"),
        ({"client_document_origins": ["https://agent.example/client.json"]}, "no path"),
        ({"subject": "ann"}, "take a function"),
        ({"display_name": "Ann"}, "take a function"),
        ({"app_name": " "}, "app_name"),
        ({"logo": "https://example.com/logo.png"}, "image file"),
        ({"logo": __file__}, "image file"),
        ({"refresh_grace": 300}, "refresh_grace"),
        ({"refresh_grace": timedelta(-1)}, "zero or more"),
        ({"grant_lifetime": 30}, "timedelta"),
        ({"grant_lifetime": timedelta(0)}, "above zero"),
        ({"path": "oauth"}, "literal path"),
        ({"path": ""}, "already serves /login"),
        ({"origin": "https://bücher.example"}, "ASCII"),
        ({"oauth": {"read_scope": None}}, "me .* needs no scope"),
        ({"oauth": {"exchange": TokenExchange("id", "secret")}}, "TokenExchange"),
        ({"oauth": {"verifier": TokenVerifier()}}, "verifier"),
        ({"oauth": {"audiences": ["api"]}}, "audiences"),
        ({"grantable": None, "refund": {"scopes": ["refunds"]}}, "'refunds'.*grantable"),
        ({"store": "signin.db"}, "SQLAlchemy URL"),
        ({"store": "mysql://a"}, "SQLite or PostgreSQL"),
        ({"store": "postgresql+pg8000://a"}, "driver"),
    ],
)
def test_a_mistake_is_named(options, named):
    with pytest.raises(ConfigurationError, match=named):
        Site(**{"store": "sqlite://"} | options).toa.refresh()


@pytest.mark.parametrize("path", ["/oauth/token", "/oauth/approve/", "/.well-known/openid-configuration"])
def test_a_route_at_one_of_our_paths(site, path):
    site.app.get(path)(lambda: None)
    with pytest.raises(ConfigurationError, match="already serves") as refusal:
        site.toa.refresh()
    assert ("another value" in str(refusal.value)) == path.startswith("/oauth")


def test_security_scopes_need_grantable_even_if_they_are_the_gateways(make):
    site = make(grantable=None)
    site.app.get("/x", dependencies=[Security(site.current_user, scopes=["read"])])(tool(name="x")(lambda: None))
    with pytest.raises(ConfigurationError, match="grantable"):
        site.toa.refresh()


class WithCode(BaseModel):
    name: str
    password: str
    code: str


def with_code(body: WithCode): ...
def with_number(member: Annotated[int, Form()], password: Annotated[str, Form()]): ...
def in_query(name: str, password: str): ...
def only_password(password: Annotated[str, Form()]): ...
def unknown_name(password: str = Form(), note: str = Form("")): ...
def either_name(password: str = Form(), username: str = Form(""), email: str = Form("")): ...


@pytest.mark.parametrize("route", [with_code, with_number, in_query, only_password, unknown_name, either_name])
def test_a_password_route_with_other_fields(make, route):
    site = make(password_path="/other")
    site.app.post("/other")(route)
    with pytest.raises(ConfigurationError, match="one other required string"):
        site.toa.refresh()


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"store": "sqlite://"}, "in memory"),
        ({"store": "sqlite:////no/such/folder/signin.db"}, "which does not exist"),
        ({"origin": "http://api.example.com"}, "in the clear"),
        ({"login_url": "/in"}, "no {next}"),
        ({"grantable": None, "oauth": {"implies": {"write": "admin"}}}, "Nobody can grant 'write'"),
        ({}, None),
    ],
)
def test_a_doubtful_set_up_is_logged_and_reading_makes_no_store(tmp_path, caplog, options, warning):
    Site(**{"store": f"sqlite:///{tmp_path}/signin.db", "toa": {"procedures": True}} | options).toa.refresh()
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)
    assert list(tmp_path.iterdir()) == []


def test_the_defaults_and_an_app_factory():
    sign_in = SignIn(subject=lambda: "ann", store="postgresql+psycopg://me:hunter2@localhost/a", login_url="/{next}")
    hosts = ("claude.ai", "chatgpt.com", "cursor.com", "vscode.dev")
    assert sign_in.client_document_origins == tuple(f"https://{host}" for host in hosts)
    assert "hunter2" not in repr(sign_in)
    with pytest.raises(ConfigurationError, match="include_toa"):
        asyncio.run(sign_in.revoke("ann"))
    for app in (FastAPI(), FastAPI()):
        app.include_toa(secret_key=SECRET_KEY, oauth=OAuth(resource=f"{ORIGIN}/mcp", issuer=sign_in, exchange=None))


def test_without_the_extra_the_package_imports_and_sign_in_names_it():
    program = """
import sys
sys.modules["sqlalchemy"] = sys.modules["jinja2"] = None
import fastapi, fastapi_toa, fastapi_toa.testing
fastapi.FastAPI().include_toa(mcp=None)
fastapi_toa.SignIn(subject=str, store="sqlite://", login_url="/in")
"""
    failure = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert failure.endswith("ConfigurationError: SignIn needs SQLAlchemy and Jinja2. Install fastapi-toa[signin].")
