"""What reading a large app's routes costs, as a multiple of `app.openapi()`."""

import gc
import multiprocessing
import random
import statistics
import time
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from operator import truediv
from typing import Annotated, Generic, TypeVar
from uuid import UUID

from fastapi import APIRouter, Depends, FastAPI, Query
from pydantic import BaseModel, Field, create_model

from fastapi_toa import include_toa

from .apps import current_user

ROUTES_PER_RESOURCE = 6

Item = TypeVar("Item")


class Address(BaseModel):
    street: str
    city: str
    country: str = Field(pattern="^[A-Z]{2}$")


class Team(BaseModel):
    id: UUID
    name: str
    parent: "Team | None" = None
    members: list["User"] = []


class User(BaseModel):
    id: UUID
    name: str
    address: Address | None = None
    teams: list[Team] = []


class Comment(BaseModel):
    author: User
    text: str = Field(max_length=2000)
    replies: list["Comment"] = []


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int


class Error(BaseModel):
    detail: str


FIELD_TYPES = (str, int, bool, Decimal, datetime, UUID, list[str], dict[str, str], Address)


def generated_app(resources: int) -> FastAPI:
    """An app with a router for each resource. A resource's model embeds up to two earlier ones."""
    generator = random.Random(0)
    app, models = FastAPI(), []
    for number in range(resources):
        name = f"Thing{number}"
        fields = {
            f"field_{index}": (generator.choice(FIELD_TYPES) | None, Field(None, description=f"Field {index}."))
            for index in range(generator.randint(4, 16))
        }
        status = StrEnum(f"{name}Status", ["draft", "active", "archived"])
        body = create_model(f"{name}Body", name=(str, Field(max_length=100)), status=(status, ...), **fields)
        related = generator.sample(models, min(len(models), generator.randint(0, 2)))
        embedded = {model.__name__.lower(): (model | None, None) for model in related}
        record = create_model(
            name, __base__=body, id=(UUID, ...), owner=(User, ...), comments=(list[Comment], []), **embedded
        )
        models.append(record)
        app.include_router(_router(body, record, status), prefix=f"/things{number}", tags=[name])
    return app


def _router(body: type[BaseModel], record: type[BaseModel], statuses: type[StrEnum]) -> APIRouter:
    router = APIRouter(dependencies=[Depends(current_user)], responses={404: {"model": Error}})

    @router.get("")
    async def list_all(
        status: statuses | None = None,
        name: str | None = None,
        page: Annotated[int, Query(ge=1)] = 1,
        size: Annotated[int, Query(ge=1, le=100)] = 20,
    ) -> Page[record]: ...

    @router.post("", status_code=201)
    async def create(values: body) -> record: ...

    @router.get("/{id}")
    async def read(id: UUID) -> record: ...

    @router.put("/{id}")
    async def update(id: UUID, values: body) -> record: ...

    @router.delete("/{id}", status_code=204)
    async def delete(id: UUID) -> None: ...

    @router.post("/{id}/comments")
    async def add_comment(id: UUID, comment: Comment) -> list[Comment]: ...

    return router


def measure(resources: int, rounds: int) -> tuple[float, float]:
    """The CPU seconds of a first `app.openapi()`, and the multiple of that which a first read of the routes takes."""
    app = generated_app(resources)
    toa = include_toa(app, procedures=True, search=lambda operation: True)

    def read_routes() -> None:
        toa.refresh()
        if sum(1 for operation in toa.registry if operation.tool) != resources * ROUTES_PER_RESOURCE:
            raise RuntimeError("Some routes of the generated app are not tools.")

    openapi_seconds, read_seconds = [], []
    for _ in range(rounds):
        openapi_seconds.append(_seconds_in_a_fork(app.openapi))
        read_seconds.append(_seconds_in_a_fork(read_routes))
    return statistics.median(openapi_seconds), statistics.median(map(truediv, read_seconds, openapi_seconds))


def _seconds_in_a_fork(job: Callable[[], object]) -> float:
    """Times a job in a copy of this process, so that no run finds the caches that an earlier one filled."""
    context = multiprocessing.get_context("fork")
    seconds = context.Value("d")

    def run() -> None:
        gc.collect()
        began = time.process_time()
        job()
        seconds.value = time.process_time() - began

    process = context.Process(target=run)
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError("The start-up benchmark failed.")
    return seconds.value
