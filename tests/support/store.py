"""Helpers that inspect a sign-in store, or make it fail."""

import sqlite3
from contextlib import closing, contextmanager

from sqlalchemy import Engine, event, make_url

from fastapi_toa.assembly import assembly_of
from tests.support.signin import engine_of


def database_of(site):
    return assembly_of(site.app).sign_in.database


def sync_url(store):
    return store.replace("+asyncpg", "+psycopg")


def at_port(store, port):
    """The same store, reached through another port."""
    return make_url(store).set(port=port).render_as_string()


def execute(store, statement):
    """Runs SQL as another program would, and returns the first value of each row."""
    with engine_of(sync_url(store)).begin() as connection:
        result = connection.exec_driver_sql(statement.replace("%", "%%") if "postgres" in store else statement)
        return result.scalars().all() if result.returns_rows else None


@contextmanager
def sqlite_locked(store, lock="EXCLUSIVE"):
    """Locks the file from another connection. EXCLUSIVE blocks readers too, and IMMEDIATE blocks only writers."""
    with closing(sqlite3.connect(make_url(store).database)) as other:
        other.execute(f"BEGIN {lock}")
        yield


_listeners = {"before_cursor_execute": [], "after_cursor_execute": []}


def _listen(moment):
    # Never removed, since SQLAlchemy's listeners may not change while another thread runs a statement.
    @event.listens_for(Engine, moment)
    def call_each(*statement):
        for listener in list(_listeners[moment]):
            listener(*statement)


for _moment in _listeners:
    _listen(_moment)


@contextmanager
def on_statement(listener, moment="before_cursor_execute"):
    """Calls `listener(connection, cursor, statement, ...)` for each statement of any engine, in its thread."""
    _listeners[moment].append(listener)
    try:
        yield
    finally:
        _listeners[moment].remove(listener)
