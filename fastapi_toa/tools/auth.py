"""The credentials with which one call, or one listing, makes its requests to the app."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..core.problems import Problem
from ..http.request import Credentials
from .context import CallContext

T = TypeVar("T")


class AppAuth:
    """Holds the caller's credentials, and renews an exchanged token that the app refuses, once.

    The app may have revoked the token, or changed its key, while the token was cached.
    """

    __slots__ = ("_has_renewed", "_must_retry", "context", "credentials")

    def __init__(self, context: CallContext, credentials: Credentials) -> None:
        self.context = context
        self.credentials = credentials
        self._has_renewed = False
        self._must_retry = False

    def note_refusal(self, refusal: Problem, *, may_retry: bool = True) -> bool:
        """Forgets the exchanged token after a 401. Returns whether `retrying` will run its attempt again."""
        can_renew = refusal.status == 401 and self.context.drop_exchanged()
        self._must_retry = can_renew and may_retry and not self._has_renewed
        return self._must_retry

    def retrying(self, attempt: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Runs the attempt, and runs it again with a new token if it noted a refusal of the old one."""
        return self._retry_once(attempt) if self.context.gate else attempt()

    async def _retry_once(self, attempt: Callable[[], Awaitable[T]]) -> T:
        result = await attempt()
        if not self._must_retry:
            return result
        self._has_renewed, self._must_retry = True, False
        self.credentials = await self.context.credentials()
        return await attempt()
