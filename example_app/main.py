"""The shop. Run it with `uvicorn example_app.main:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from fastapi_toa import OAuth, SignedToken

from . import auth, orders, products, settings
from .database import signing_key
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

app.include_toa(
    instructions="A shop for coffee gear. Prices are in cents.",
    oauth=OAuth(
        resource=f"{settings.URL}/mcp",
        issuer=settings.ISSUER,
        exchange=SignedToken(signing_key(), audience=auth.AUDIENCE),
    )
    if settings.ISSUER
    else None,
)
