"""The upload form: how its inputs are described, and how the posted files are read."""

import hashlib
import mimetypes
from collections.abc import AsyncGenerator, Sequence
from itertools import chain
from typing import NamedTuple

from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from ...core.problems import Problem
from ...http.request import OuterRequest
from ...tools.catalog.uploads import FileArgument
from ...tools.labels import name_as_words
from ...tools.transfer import Upload
from ..forms import display_text

_MAX_FILES = 100
# Room for the form's other fields, and for each part's headers.
_FORM_OVERHEAD_BYTES = 64 * 1024
_MAX_IN_MEMORY_BYTES = 64 * 1024
_HASH_CHUNK_BYTES = 256 * 1024


class FileInput(NamedTuple):
    """One input of the form."""

    argument: FileArgument
    label: str
    # The kinds of file that the route declares, such as "JPG or PNG". Empty if it declares none.
    kinds: str


def input_for(argument: FileArgument) -> FileInput:
    name = "File" if argument.label == "body" else name_as_words(argument.label)
    *others, last = list(dict.fromkeys(map(_kind_in_words, argument.media_types))) or [""]
    return FileInput(argument, argument.title or name, f"{', '.join(others)} or {last}" if others else last)


def _kind_in_words(media_type: str) -> str:
    family, _, subtype = media_type.partition("/")
    if subtype == "*":
        return f"any {family} file"
    extension = mimetypes.guess_extension(media_type, strict=False)
    return extension.removeprefix(".").upper() if extension else media_type


def size_in_words(size: float) -> str:
    """Formats a limit. It is rounded down, so a file of the size shown always fits."""
    for unit, factor in (("GB", 1024**3), ("MB", 1024**2), ("KB", 1024)):
        if size >= factor:
            return f"{size * 10 // factor / 10:g} {unit}"
    return f"{size:g} bytes"


async def read_files(outer: OuterRequest, limit: int) -> FormData:
    """Parses the posted form, and spools its files to disk."""
    content_length = outer.headers.get(b"content-length", b"")
    if content_length.isdigit() and float(content_length) > limit + _FORM_OVERHEAD_BYTES:
        raise _too_large(limit)

    async def chunks() -> AsyncGenerator[bytes]:
        length = 0
        async for chunk in Request(outer.scope, outer.receive).stream():
            length += len(chunk)
            if length > limit + _FORM_OVERHEAD_BYTES:
                raise _too_large(limit)
            yield chunk

    headers = Headers({"content-type": outer.header(b"content-type")})
    parser = MultiPartParser(headers, chunks(), max_files=_MAX_FILES, max_fields=10, max_part_size=_FORM_OVERHEAD_BYTES)
    parser.spool_max_size = _MAX_IN_MEMORY_BYTES
    try:
        return await parser.parse()
    except (MultiPartException, ValueError):
        detail = f"What you chose could not be read, so it was not uploaded. Choose at most {_MAX_FILES} files."
        raise Problem(400, detail) from None


def collect_uploads(form: FormData, arguments: Sequence[FileArgument], limit: int) -> list[list[Upload]]:
    """Returns the uploaded files for each file argument."""
    uploads, size = [], 0
    for number, argument in enumerate(arguments, 1):
        # A field in which nothing was chosen is sent as a file with no name.
        files = [file for file in form.getlist(f"file{number}") if isinstance(file, UploadFile) and file.filename]
        if not files or (len(files) > 1 and not argument.is_list):
            amount = "the files" if argument.is_list else "one file"
            raise Problem(400, f"Choose {amount} under {input_for(argument).label}.")
        for file in files:
            # A failed export or an unfinished copy is often empty, and would replace what the app has.
            if not file.size:
                raise Problem(400, f"{_shown_name(str(file.filename))} is empty, so it was not uploaded.")
            size += file.size
        uploads.append([Upload(str(file.filename), file.content_type, file.file) for file in files])
    if size > limit:
        raise _too_large(limit)
    return uploads


def filenames_of(uploads: Sequence[Sequence[Upload]]) -> list[str]:
    return [_shown_name(upload.filename) for upload in chain(*uploads)]


def fingerprint_of(uploads: Sequence[Sequence[Upload]]) -> str:
    """A short hash of the files' names and contents. It reads the files, so call it in a thread."""
    digest = hashlib.sha256(repr([[upload.filename for upload in files] for files in uploads]).encode())
    for upload in chain(*uploads):
        while chunk := upload.content.read(_HASH_CHUNK_BYTES):
            digest.update(chunk)
        digest.update(b"%d" % upload.content.tell())
    return digest.hexdigest()[:16]


def _shown_name(filename: str) -> str:
    # A browser escapes each quotation mark in a file's name.
    return display_text(filename.replace("%22", '"'))


def _too_large(limit: int) -> Problem:
    return Problem(413, f"What you chose is over the limit of {size_in_words(limit)}, so it was not uploaded.")
