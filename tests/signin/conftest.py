import asyncio
import time

import pytest
import time_machine

from fastapi_toa.assembly import assembly_of
from tests.support.postgres import postgres
from tests.support.signin import Site


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture
def new_store(request, tmp_path):
    def new_store(kind):
        if kind.startswith("sqlite"):
            return f"{kind}:///{tmp_path}/signin.db"
        return request.getfixturevalue("postgres_server").new_database(kind)

    return new_store


@pytest.fixture(params=["sqlite", "psycopg"])
def store(request, new_store):
    """The URL of an empty store, on each database."""
    return new_store(request.param)


@pytest.fixture(params=["sqlite", "psycopg", "asyncpg"])
def any_store(request, new_store):
    """The URL of an empty store, with each driver."""
    return new_store(request.param)


@pytest.fixture(params=["psycopg", "asyncpg"])
def postgres_store(request, new_store):
    return new_store(request.param)


@pytest.fixture
def make():
    """Makes sites. Two sites with one store act as two workers, which share nothing else."""
    made = []

    def make(store="sqlite://", **options):
        made.append(Site(store, **options))
        return made[-1]

    yield make
    for site in made:
        asyncio.run(assembly_of(site.app).sign_in.database.close())


@pytest.fixture
def site(make):
    return make()


@pytest.fixture
def clock():
    """Time stands still until it is shifted."""
    with time_machine.travel(int(time.time()), tick=False) as traveller:
        yield traveller
