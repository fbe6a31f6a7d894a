"""The shop, saying which worker answered."""

import os

from example_app.main import app


@app.middleware("http")
async def name_the_worker(request, call_next):
    response = await call_next(request)
    response.headers["x-worker"] = str(os.getpid())
    return response
