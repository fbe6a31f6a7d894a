"""The response to a download link's button, which streams the route's body to the browser."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ...core.headers import is_json, media_type_of
from ...core.problems import Header
from ...invoke.request import RawResponse
from ...tools.result.outcome import FileInfo

_DOWNLOAD_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"sandbox"),
    (b"x-content-type-options", b"nosniff"),
]


def _content_disposition(filename: str | None) -> str:
    if not filename:
        return "attachment"
    if quote(filename, safe=" ") == filename:
        return f'attachment; filename="{filename}"'
    return f"attachment; filename*=utf-8''{quote(filename, safe='')}"


class DownloadResponse(Response):
    """A response that runs its call while it is sent, and streams the route's body as an attachment."""

    # Runs the call.
    run: Callable[[], Awaitable[None]]
    _send: Send

    def __init__(self, file: FileInfo) -> None:
        """`file` describes what the route returned when the link was created."""
        super().__init__()
        self.has_started = False
        self._media_type = media_type_of(file.content_type)
        self._disposition = _content_disposition(file.filename)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await self.run()

    async def start(self, response: RawResponse) -> None:
        # A login page, or a notice that the file is not ready, must not be saved under the file's name.
        is_message = is_json(response.media_type) or response.media_type == "text/html"
        if response.status in (202, 204) or (is_message and response.media_type != self._media_type):
            return
        self.has_started = True
        copied_names = (b"content-type", b"content-length", b"content-encoding")
        headers: list[Header] = [header for header in response.headers if header[0] in copied_names]
        headers += [(b"content-disposition", self._disposition.encode()), *_DOWNLOAD_HEADERS]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    async def write(self, chunk: bytes) -> None:
        if self.has_started:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self) -> None:
        await self._send({"type": "http.response.body", "body": b""})
