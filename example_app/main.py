"""The shop. Run it with `uvicorn example_app.main:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from fastapi_toa import tool

from . import agent_access, auth, cards, exports, integrations, orders, photos, products, sales, settings
from .database import secret, signing_key
from .quota import rate_limit


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    signing_key()
    yield


app = FastAPI(title="Orders shop", version="1.0", lifespan=lifespan)
app.middleware("http")(rate_limit)
app.include_router(auth.router)
app.include_router(products.router)
app.include_router(orders.router)

full_options = {}
if settings.IS_FULL:
    app.include_router(cards.router)
    app.include_router(exports.router)
    app.include_router(integrations.router)
    app.include_router(photos.router)
    app.include_router(sales.router)
    full_options = {
        # Every worker needs the same key, since one may ask a question and another get the answer.
        "secret_key": settings.SECRET_KEYS or secret("toa_key"),
        # A model finds the other routes with search_tools.
        "search": True,
        # A chat host shows lists as tables, records as cards and totals as charts.
        "views": True,
        # These routes need options, so they are listed like those that have @tool.
        "tools": {
            "cards.GET": tool(hide=["charge_token"]),
            "exports.POST": tool(links=True, destructive=False),
            "products._id.PUT": tool(confirm="Change product {id}?", preview=True),
            "products._id.stock.PUT": tool(confirm="Set the stock of product {id} to {stock}?", preview=True),
        },
    }

oauth = None
if settings.SIGNIN_STORE:
    oauth = agent_access.at_the_shop(app, settings.SIGNIN_STORE)
elif settings.ISSUER:
    oauth = agent_access.at_an_issuer(settings.ISSUER)

toa = app.include_toa(
    # Every route guards itself, and no proxy does it by path. So each may be a procedure, for callers anywhere.
    procedures=True,
    instructions="A shop for coffee gear. Prices are in cents.",
    oauth=oauth,
    **full_options,
)
