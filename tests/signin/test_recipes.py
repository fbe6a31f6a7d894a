"""The guide's two recipes, run as they are written on apps that know nothing of sign-in."""

import asyncio
import re
import textwrap
import uuid
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import jwt
import pytest
from alembic import command
from alembic.config import Config
from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm
from fastapi_users import FastAPIUsers, schemas
from fastapi_users.authentication import AuthenticationBackend, BearerTransport, JWTStrategy

from example_app.demo.processes import ROOT
from fastapi_toa.testing import RefusedError, SignedInClient
from tests.apps.test_fastapi_users import IDS, PASSWORDS, SECRET, Manager, Users
from tests.support.signin import SECRET_KEY, Agent
from tests.support.store import database_of, execute, sync_url


def block_with(words):
    """The one block of code about sign-in, in the manual or the changelog, that holds these words."""
    pages = [*(ROOT / "docs").glob("*.md"), *ROOT.glob("CHANGELOG.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    blocks = re.findall(r"^ *```\w+[^\n]*\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    [block] = {textwrap.dedent(each) for each in blocks if words in each and ("SignIn(" in each or "toa_" in each)}
    return block


def test_fastapi_users(tmp_path, monkeypatch):
    users, app = Users(), FastAPI()
    backend = AuthenticationBackend("jwt", BearerTransport("auth/jwt/login"), lambda: JWTStrategy(SECRET, 600))
    library = FastAPIUsers(lambda: Manager(users, PASSWORDS), [backend])
    app.include_router(library.get_auth_router(backend), prefix="/auth/jwt")
    app.include_router(library.get_users_router(schemas.BaseUser[uuid.UUID], schemas.BaseUserUpdate), prefix="/users")
    names = {"app": app, "Depends": Depends, "SECRET": SECRET, "TOA_KEY": SECRET_KEY}
    names["current_active_user"] = library.current_user(active=True)
    monkeypatch.chdir(tmp_path)
    exec(block_with("current_active_user"), names)

    with SignedInClient(app, "user@example.com", "password") as agent:
        [me] = agent.list_tools()
        assert agent.call_tool(me)["email"] == "user@example.com"
        assert asyncio.run(names["sign_in"].revoke(str(IDS["user"]))) == 1
        with pytest.raises(RefusedError, match="invalid_token"):
            agent.call_tool(me)
    users.rows[IDS["other"]].is_active = False
    with (
        SignedInClient(app, "other@example.com", "password") as agent,
        pytest.raises(RefusedError, match="sign you in"),
    ):
        agent.list_tools()


def template_app(store):
    """An app laid out like the full-stack template, with the recipe pasted in, and its one user."""
    settings = SimpleNamespace(API_V1_STR="/api/v1", SECRET_KEY=SECRET, TOA_KEY=SECRET_KEY)
    settings.SQLALCHEMY_DATABASE_URI = store
    ann = SimpleNamespace(id=uuid.uuid4(), email="ann@example.com", items=[])
    login, items, api = APIRouter(tags=["login"]), APIRouter(prefix="/items", tags=["items"]), APIRouter()

    def open_session():
        yield {ann.id: ann}

    def find_user(
        session: Annotated[dict, Depends(open_session)],
        token: Annotated[str, Depends(OAuth2PasswordBearer("/api/v1/login/access-token"))],
    ):
        return session[uuid.UUID(jwt.decode(token, SECRET, algorithms=["HS256"])["sub"])]

    CurrentUser = Annotated[object, Depends(find_user)]

    @login.post("/login/access-token")
    def log_in(form: Annotated[OAuth2PasswordRequestForm, Depends()]):
        if (form.username, form.password) != (ann.email, "password"):
            raise HTTPException(400)
        return {"access_token": jwt.encode({"sub": str(ann.id)}, SECRET), "token_type": "bearer"}

    @items.post("/")
    def create_item(user: CurrentUser, title: str):
        user.items.append(title)
        return {"owner_id": user.id}

    app = FastAPI(openapi_url="/api/v1/openapi.json")
    api.include_router(login)
    api.include_router(items)
    app.include_router(api, prefix=settings.API_V1_STR)
    exec(block_with("SQLALCHEMY_DATABASE_URI"), {"app": app, "settings": settings, "CurrentUser": CurrentUser})
    return app, ann


ALEMBIC_ENV = """
from alembic import context
from sqlalchemy import Column, Integer, MetaData, NullPool, Table, create_engine

metadata = MetaData()
for name in context.config.attributes["tables"]:
    Table(name, metadata, Column("id", Integer, primary_key=True))
with create_engine(context.config.attributes["url"], poolclass=NullPool).connect() as connection:
    context.configure(connection=connection, target_metadata=metadata, compare_type=True)
    with context.begin_transaction():
        context.run_migrations()
"""


@pytest.fixture
def migrate(tmp_path):
    """Has Alembic generate the migration to an app with these tables, runs it, and returns its text."""
    command.init(Config(tmp_path / "alembic.ini"), str(tmp_path / "alembic"))
    (tmp_path / "alembic" / "env.py").write_text(ALEMBIC_ENV)
    config = Config()
    config.set_main_option("script_location", str(tmp_path / "alembic"))

    def migrate(store, *tables):
        config.attributes.update(url=sync_url(store), tables=tables)
        revision = command.revision(config, autogenerate=True)
        command.upgrade(config, "head")
        return Path(revision.path).read_text()

    return migrate


def test_the_full_stack_template_and_its_next_migration(postgres_store, migrate):
    store = f"{postgres_store}?sslmode=prefer"
    migrate(store, "item")
    app, ann = template_app(store)
    with SignedInClient(app, ann.email, "password") as agent:
        assert agent.list_tools().keys() == {"create_item"}
        assert agent.call_tool("create_item", title="Tea") == {"owner_id": str(ann.id)}
    assert ann.items == ["Tea"]
    migration = migrate(store, "item", "order")
    assert "create_table('order'" in migration
    assert "toa_" not in migration
    assert execute(store, "SELECT subject FROM fastapi_toa.toa_grants") == [str(ann.id)]


def test_tables_that_lie_beside_the_apps_own_are_moved_whole(make, new_store, migrate):
    store = new_store("psycopg")
    agent = make(store).connected()
    execute(store, "CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY)")
    assert asyncio.run(database_of(make(store)).check()).code == "signin-store-beside-alembic"
    execute(store, block_with("SET SCHEMA"))
    assert "toa_" not in migrate(store, "item")
    moved = make(f"{store}?options=-csearch_path=fastapi_toa")
    assert asyncio.run(database_of(moved).check()) is None
    agent.http = moved.http()
    assert (agent.status(), agent.refresh().status_code, agent.page().status) == (200, 200, 200)
    assert Agent(agent.http).connect("bob").status() == 200
