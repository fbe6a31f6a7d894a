"""A dependency whose value nobody takes writes nothing to the database in a listing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from fastapi import Depends, HTTPException, Request
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from fastapi_toa import guard
from tests.listing.test_listing import ADMIN, USER, add, admin_only, current_user
from tests.listing.test_transactions import Base, Row, committed
from tests.support.wire import serve


@pytest.fixture
def engine(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/rows.db", pool_size=1, max_overflow=0, pool_timeout=5)
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add(Row(id=1, text="first"))
    yield engine
    engine.dispose()


@pytest.fixture
def database(engine):
    def database():
        with Session(engine) as session:
            try:
                yield session
            finally:
                session.commit()

    return database


def commits(session, text):
    session.add(Row(text=text))
    session.commit()


def retries(session, text):
    for _ in range(2):
        try:
            return commits(session, text)
        except Exception:
            session.rollback()
    raise HTTPException(503)


def flushes(session, text):
    session.add(Row(text=text))
    session.flush()


WRITES = {
    "commit": commits,
    "commit and retry": retries,
    "add": lambda session, text: session.add(Row(text=text)),
    "flush": flushes,
    "change": lambda session, text: setattr(session.get(Row, 1), "text", text),
    "delete": lambda session, text: session.delete(session.get(Row, 1)),
    "insert": lambda session, text: session.execute(sa.insert(Row).values(text=text)),
    "bulk": lambda session, text: session.bulk_save_objects([Row(text=text)]),
    "connection": lambda session, text: session.connection().exec_driver_sql("DELETE FROM rows"),
    "text": lambda session, text: session.execute(sa.text("UPDATE rows SET text = :text"), {"text": text}),
}


def auditing(database, write=commits):
    def audit(request: Request, session=Depends(database), user=Depends(current_user)):
        write(session, f"{request.method} {request.url.path}")

    return audit


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_listing_writes_nothing_and_a_call_still_does(app, engine, database, caplog, write):
    audit = auditing(database, write)
    app.delete("/a", name="a", dependencies=[Depends(audit)])(lambda: None)
    add(app, "/b", audit, admin_only)
    add(app, "/c", admin_only, audit)
    wire = serve(app, procedures=True, tools=["a.DELETE", "b.GET", "c.GET"])
    assert (wire.listed(USER), wire.listed(ADMIN)) == ({"a.DELETE"}, {"a.DELETE", "b.GET", "c.GET"})
    assert committed(engine) == ["first"]
    assert ["auditing.audit" in line for line in caplog.messages] == [True]
    assert wire.procedure("a.DELETE", headers=USER).status == 200
    assert committed(engine) != ["first"]


def test_it_decides_up_to_its_commit_and_not_after(app, engine, database):
    def check(request: Request, session=Depends(database), user=Depends(current_user)):
        if request.url.path == "/before":
            session.add(Row(text="refused"))
            raise HTTPException(403)
        commits(session, "counted")
        pytest.fail("It went on")

    for path in ("/a", "/before", "/z"):
        add(app, path, check)
    assert (serve(app).listed(USER), committed(engine)) == ({"a.GET", "z.GET"}, ["first"])


def test_a_guard_above_it_still_decides_and_gets_the_values_that_it_names(app, engine, database):
    def load(session=Depends(database), name=Depends(current_user)):
        return name

    audit = auditing(database)

    def check(_=Depends(audit), _name=Depends(load)):
        admin_only(_name)

    add(app, "/x", check)
    wire = serve(app)
    assert (wire.listed(USER), wire.listed(ADMIN), committed(engine)) == (set(), {"x.GET"}, ["first"])


def test_its_exit_code(app, engine):
    def transaction():
        with Session(engine) as session, session.begin():
            yield session

    def audit(request: Request, session=Depends(transaction), user=Depends(current_user)):
        path = request.url.path
        try:
            yield
        finally:
            commits(session, path)

    def query(session=Depends(transaction), user=Depends(current_user)):
        assert session.get(Row, 1)

    add(app, "/a", audit, query)
    add(app, "/b", audit, query, admin_only)
    add(app, "/c", audit, query)
    assert (serve(app).listed(USER), committed(engine)) == ({"a.GET", "c.GET"}, ["first"])


@pytest.mark.parametrize("way", ["marked", "taken", "taken by a hidden route"])
def test_one_that_may_commit(app, engine, database, way):
    def touch(session=Depends(database), user=Depends(current_user)):
        commits(session, "touched")

    add(app, "/a", auditing(database, flushes), guard(touch) if way == "marked" else touch)
    if way != "marked":
        app.get("/b", include_in_schema=way == "taken")(lambda value=Depends(touch): None)
    serve(app).http.get("/discovery", headers=USER)
    assert set(committed(engine)) == {"first", "touched"}


def test_a_query_may_flush_what_an_earlier_dependency_left(app, engine, database, caplog):
    def load(session=Depends(database), user=Depends(current_user)):
        session.get(Row, 1).text = "seen"

    def check(session=Depends(database), user=Depends(load)):
        assert session.scalar(sa.select(Row.text)) == session.scalar(sa.text("SELECT text FROM rows")) == "seen"

    add(app, "/x", check)
    assert len(serve(app, procedures=True).tools(headers=USER)) == 1
    assert (committed(engine), caplog.messages) == (["seen"], [])


def test_a_session_inside_an_object_or_from_middleware(app, engine):
    @app.middleware("http")
    async def open_session(request, call_next):
        with Session(engine) as session:
            request.state.repositories = SimpleNamespace(session=session)
            request.state.first = session.get(Row, 1)
            response = await call_next(request)
            session.commit()
            return response

    def audit(request: Request, user=Depends(current_user)):
        commits(request.state.repositories.session, request.url.path)

    add(app, "/a", audit)
    add(app, "/b", audit, admin_only)
    assert (serve(app).listed(USER), committed(engine)) == ({"a.GET"}, ["first"])


def test_middleware_that_commits_by_status_does_not_commit_what_a_refusing_guard_wrote(app, engine):
    @app.middleware("http")
    async def transaction(request, call_next):
        with Session(engine) as request.state.session:
            response = await call_next(request)
            if response.status_code < 400:
                request.state.session.commit()
            return response

    @guard
    def charge(request: Request):
        flushes(request.state.session, request.url.path)
        if request.url.path == "/refused":
            raise HTTPException(402)

    add(app, "/refused", charge)
    add(app, "/allowed", charge)
    assert list(serve(app).http.get("/discovery").json()["routes"]) == ["/allowed"]
    assert committed(engine) == ["first", "/allowed"]


def test_an_async_session(app, engine):
    async def database():
        own = create_async_engine(engine.url.set(drivername="sqlite+aiosqlite"), poolclass=sa.NullPool)
        async with AsyncSession(own) as session:
            yield session

    async def load(session=Depends(database), name=Depends(current_user)):
        return await session.get(Row, 1)

    async def audit(request: Request, session=Depends(database), row=Depends(load)):
        session.add(Row(text=request.url.path))
        await session.commit()

    async def check(row=Depends(load), name=Depends(current_user)):
        assert row.text == "first"
        admin_only(name)

    app.get("/a", name="a", dependencies=[Depends(audit)])(lambda: None)
    add(app, "/b", audit, check)
    wire = serve(app)
    assert (wire.listed(USER), wire.listed(ADMIN), committed(engine)) == ({"a.GET"}, {"a.GET", "b.GET"}, ["first"])
    wire.http.get("/a", headers=USER)
    assert committed(engine) == ["first", "/a"]


def test_requests_commit_during_a_listing_and_after_it_even_through_the_same_session(app, engine):
    session, waiting, go_on = Session(engine), threading.Event(), threading.Event()

    def audit(session=Depends(lambda: session), user=Depends(current_user)):
        waiting.set()
        go_on.wait(60)
        commits(session, "audit")

    add(app, "/x", audit)
    app.post("/write")(lambda text: commits(session, text))
    http = serve(app).http
    with ThreadPoolExecutor() as pool:
        listing = pool.submit(http.get, "/discovery", headers=USER)
        assert waiting.wait(60)
        http.post("/write?text=during")
        go_on.set()
        assert listing.result().status_code == 200
    http.post("/write?text=after")
    assert committed(engine) == ["first", "during", "after"]


def test_a_bulk_save_on_a_connection_that_an_earlier_dependency_opened(app, engine, database):
    def query(session=Depends(database), user=Depends(current_user)):
        assert session.get(Row, 1)

    add(app, "/a", query, auditing(database, WRITES["bulk"]))
    assert (serve(app).listed(USER), committed(engine)) == ({"a.GET"}, ["first"])
