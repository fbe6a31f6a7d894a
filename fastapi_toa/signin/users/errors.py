"""The ways in which looking up a user can fail."""

from ...invoke.request import RawResponse


class AppRefusedError(Exception):
    """The app rejected the credentials. The message gives the reason, for the log."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class SecondStepRequiredError(AppRefusedError):
    """The app's password route asked for more than a password."""


class AppUnavailableError(Exception):
    """The app failed or rate-limited the request, so it neither accepted nor rejected the credentials."""

    def __init__(self, response: RawResponse | None = None) -> None:
        self.is_rate_limited = bool(response and response.status == 429)
        self.headers = [header for header in response.headers if header[0] == b"retry-after"] if response else []
