"""The upload or the download of a call that a user makes from a file link's page."""

import base64
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from ..invoke.encoding import MEDIA_TYPE, Content
from ..invoke.invoker import RouteCall
from ..invoke.request import ResponseSink, StreamedBody
from .catalog.uploads import FileArgument


class Upload(NamedTuple):
    """One file as the user's browser sent it."""

    filename: str
    content_type: str | None
    content: IO[bytes]


@dataclass(repr=False)
class Transfer:
    """The files of a call from a file link's page: the user's uploads, or the destination of a download.

    The body is encoded as usual, with a random marker as each file's content. Each marker is then replaced by its file,
    which is streamed.
    """

    sink: ResponseSink | None = None
    _by_marker: dict[bytes, IO[bytes]] = field(default_factory=dict)

    def with_files(
        self, arguments: Mapping[str, Any], missing: Sequence[FileArgument], uploads: Sequence[Sequence[Upload]]
    ) -> Mapping[str, Any]:
        """The arguments with an upload, or a list of uploads, for each of the missing files."""
        for argument, files in zip(missing, uploads, strict=True):
            marked = [self._with_marker(file) for file in files]
            arguments = argument.put(arguments, marked if argument.is_list else marked[0])
        return arguments

    def _with_marker(self, file: Upload) -> dict[str, Any]:
        marker = secrets.token_hex(16).encode()
        self._by_marker[marker] = file.content
        content_type = file.content_type if MEDIA_TYPE.fullmatch(file.content_type or "") else None
        return {"filename": file.filename, "content_type": content_type, "base64": base64.b64encode(marker).decode()}

    def attach(self, request: RouteCall, content: Content | None) -> None:
        """Attaches the files to the request. `content` is the encoded body, with the markers in it."""
        request.sink = self.sink
        if self._by_marker and content:
            for file in self._by_marker.values():
                file.seek(0)  # A read may be tried twice.
            pieces = re.split(b"(%b)" % b"|".join(self._by_marker), content.data)
            request.body = StreamedBody(
                content.content_type, [self._by_marker.get(piece, piece) for piece in pieces if piece]
            )
