"""Tells whether two rows of different pages are the same row."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

import msgspec
from msgspec import Raw

from ...values.slices import map_slices


class _Identified(msgspec.Struct, gc=False):
    id: str | int | None = None
    mongo_id: str | int | None = msgspec.field(default=None, name="_id")
    uuid: str | int | None = None


_read_ids = msgspec.json.Decoder(list[_Identified]).decode


async def row_ids(rows: Sequence[Raw | str]) -> list[Hashable]:
    """Each row's id, or its whole text if it has none. An id still matches if a field such as a signed URL differs."""
    return await map_slices(_ids, rows)


async def row_texts(rows: Sequence[Raw | str]) -> list[Hashable]:
    return await map_slices(lambda part: map(_text, part), rows)


def _ids(rows: Sequence[Raw | str]) -> list[Hashable]:
    try:
        found = _read_ids(msgspec.json.encode(rows))
    except msgspec.ValidationError:
        return list(map(_text, rows))
    if all(ids := list(map(attrgetter("id"), found))):
        return ids
    pairs = zip(found, rows, strict=True)
    return [each.id if each.id is not None else each.mongo_id or each.uuid or _text(row) for each, row in pairs]


def _text(row: Raw | str) -> Hashable:
    return row.rstrip("\r\n") if isinstance(row, str) else bytes(row)
