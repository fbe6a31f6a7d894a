"""One rate limit for each user, or for each address until its caller logs in."""

import math
import time

import limits
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.middleware.base import RequestResponseEndpoint

from . import settings
from .auth import read_token

rate = limits.parse(settings.RATE_LIMIT)
limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.storage_from_string(settings.RATE_STORAGE))


def bucket_of(request: Request) -> str:
    # The subject, not the token's text: one user has many tokens.
    claims = read_token(request.headers.get("authorization", "").partition(" ")[2])
    return f"user:{claims['sub']}" if claims else f"address:{request.client and request.client.host}"


async def rate_limit(request: Request, call_next: RequestResponseEndpoint) -> Response:
    bucket = bucket_of(request)
    is_allowed = await run_in_threadpool(limiter.hit, rate, bucket)
    window = await run_in_threadpool(limiter.get_window_stats, rate, bucket)
    if is_allowed:
        response = await call_next(request)
    else:
        wait = {"Retry-After": str(math.ceil(window.reset_time - time.time()))}
        response = JSONResponse({"detail": f"The limit is {rate}", "code": "rate_limited"}, 429, wait)
    response.headers["X-RateLimit-Remaining"] = str(window.remaining)
    return response
