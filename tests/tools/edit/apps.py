"""The models and the small apps that the tests of edits share."""

from fastapi import Request
from pydantic import BaseModel

from fastapi_toa import tool
from tests.support.wire import serve

TOKEN = "tok-0123456789abcdefghij"


class Settings(BaseModel):
    public: bool = True
    locked: bool = False
    theme: str | None = None


class Step(BaseModel):
    id: int | None = None
    text: str
    minutes: int = 0
    cost: float = 0
    api_token: str | None = None


class Recipe(BaseModel):
    name: str
    servings: int = 1
    note: str | None = "none yet"
    settings: Settings = Settings()
    steps: list[Step] = []
    labels: dict[str, str] = {}
    margin: int = 0
    share_token: str | None = None


class StoredRecipe(Recipe):
    id: int
    author: str = "ann"
    rank: int = 77123


SOUP = {
    "name": "Soup",
    "servings": 2,
    "note": "hot",
    "settings": {"public": False, "locked": True, "theme": "dark"},
    "steps": [
        {"id": 1, "text": "Chop", "minutes": 5, "cost": 1234.5, "api_token": TOKEN},
        {"id": 2, "text": "Boil", "minutes": 20, "cost": 6789.5, "api_token": None},
    ],
    "labels": {"course": "first", "db": "postgres://app:hunter2hunter2@db/app", "db_password": "open sesame"},
    "margin": 43219,
    "share_token": TOKEN[::-1],
}
HIDE = ["margin", "rank", "steps.cost"]


def pair(app, body, stored, answer=None, read=None, write=None, method="PUT"):
    """A write that notes what it is sent, beside a GET that gives `stored`."""
    sent = []

    @app.get("/it", response_model=answer)
    @tool(**read or {})
    def get_it():
        return stored

    @app.api_route("/it", methods=[method])
    @tool(**write or {})
    async def save(it: body, request: Request):
        sent.append(await request.json())

    return serve(app), sent


class Page(BaseModel):
    title: str
    status: str = "draft"


PAGE = {"title": "Home", "status": "live"}
