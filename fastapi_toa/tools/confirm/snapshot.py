"""Keeps what a preview showed, and compares it with the record when the call runs, since a yes covers only that."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ...core.approvals import PreviewRow, Question, Snapshot
from ...core.names import name_words
from ...core.problems import Problem
from ...routes import vocabulary
from ...values.numbers import Number
from ...values.walk import Location
from ..identity import digest_of
from ..labels import NONE

MAX_FIELDS = 40

_NOT_SHOWN = "(not shown)"
# The key that stands for all the fields after the first MAX_FIELDS.
_REST = "rest"
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.{0,20})?")
# September 2001, in seconds. A smaller number is more likely a count.
_MIN_UNIX_TIME = 10**9
_MAX_NAME_LENGTH = 100


class SeenField(NamedTuple):
    """One field that a yes depends on."""

    location: Location
    label: str
    # The value as it is shown, which may be cut short.
    text: str
    # The whole value, after redaction.
    value: Any


class RecordChanged(Problem):
    """The record is not what the user was shown. `question` asks again, with the difference."""

    def __init__(self, question: Question) -> None:
        detail = "The record changed after the user confirmed this call, so the call did not run."
        super().__init__(409, f"{detail} Send it again, and the user will be asked again.", code="record_changed")
        self.question = question


def take_snapshot(
    fields: Iterable[SeenField] | None, *, is_complete: bool = False, shown: Iterable[SeenField] | None = None
) -> Snapshot:
    """`fields` is None if the record could not be read. `is_complete` says that every other field is empty.

    `shown` is given if the preview has only some of the fields.
    """
    missing = NONE if is_complete else _NOT_SHOWN
    shown_keys = None if shown is None else [repr(field.location) for field in shown]
    if fields is None:
        return Snapshot(fields=None, missing=missing, shown=shown_keys, covered=[])
    seen = [
        (repr(field.location), [field.label, field.text, digest_of(_comparable(field.value))[:24]])
        for field in fields
        if not (field.location and _is_bookkeeping_time(field.location[-1], field.value))
    ]
    kept = dict(seen[:MAX_FIELDS])
    if rest := seen[MAX_FIELDS:]:
        kept[_REST], missing = ["Other fields", _NOT_SHOWN, digest_of(sorted(rest))], _NOT_SHOWN
    return Snapshot(fields=kept, missing=missing, shown=shown_keys, covered=[])


def covering_unshown(snapshot: Snapshot, now: Snapshot) -> Snapshot:
    """Accepts changes to the fields that a list's preview did not show, which an earlier entry may have made."""
    if snapshot["shown"] is None:
        return snapshot
    keys = {*(snapshot["fields"] or ()), *(now["fields"] or ())}
    covering = snapshot.copy()
    covering["covered"] = [*snapshot["covered"], *keys.difference(snapshot["shown"])]
    return covering


def check_unchanged(question: Question, shown: Sequence[Snapshot]) -> None:
    """Raises RecordChanged unless the user's yes to `shown` covers the records as `question` previews them now."""
    has_changed = False
    snapshots, rows, covered_labels = [], [], []
    for number, (old, new) in enumerate(zip(shown, question.snapshots, strict=True), start=1):
        prefix = f"{number}. " if len(shown) > 1 else ""
        if old["fields"] is None or new["fields"] is None:
            if old["fields"] != new["fields"]:
                has_changed = True
                rows.append(PreviewRow(f"{prefix}Record", _readability(new), _readability(old)))
            snapshots.append(new)
            continue
        differences = _differences(old, new)
        has_changed |= any(key not in old["covered"] for key in differences)
        rows += [row._replace(label=prefix + row.label) for row in differences.values()]
        labels = {key: field[0] for key, field in (old["fields"] | new["fields"]).items()}
        covered = [key for key in labels if key in differences or key in old["covered"]]
        covered_labels += [prefix + labels[key] for key in covered]
        snapshots.append(new | {"covered": covered})
    if not has_changed:
        return
    warning = "This changed after you allowed it, so nothing was done."
    if covered_labels:
        warning += f" If you allow it now, it will run even if these change again: {', '.join(covered_labels)}."
    raise RecordChanged(replace(question, warning=warning, differences=tuple(rows), snapshots=snapshots))


def _differences(old: Snapshot, new: Snapshot) -> dict[str, PreviewRow]:
    old_fields, new_fields = old["fields"] or {}, new["fields"] or {}
    rows = {}
    for key, (label, _, _) in (old_fields | new_fields).items():
        _, before, old_digest = old_fields.get(key, (label, old["missing"], None))
        _, after, new_digest = new_fields.get(key, (label, new["missing"], None))
        if old_digest != new_digest:
            rows[key] = PreviewRow(label, "(changed in a part that is not shown)" if after == before else after, before)
    return rows


def _readability(snapshot: Snapshot) -> str:
    return "(cannot be read)" if snapshot["fields"] is None else "(can be read)"


def _comparable(value: Any) -> Any:
    """The value as plain JSON, without the bookkeeping times inside it."""
    if type(value) is dict:
        return {key: _comparable(member) for key, member in value.items() if not _is_bookkeeping_time(key, member)}
    if type(value) is list:
        return list(map(_comparable, value))
    return {"number": value.text} if type(value) is Number else value


def _is_bookkeeping_time(name: str | int, value: Any) -> bool:
    """Whether a field only says when the record was last changed or used, as `updated_at` and `last_seen` do."""
    if not _has_bookkeeping_name(str(name)[:_MAX_NAME_LENGTH]):
        return False
    if type(value) is str:
        return bool(_ISO_TIME.fullmatch(value))
    number = float(value.text) if type(value) is Number else value
    return number >= _MIN_UNIX_TIME if type(number) in (int, float) else value is None


@lru_cache(maxsize=4096)
def _has_bookkeeping_name(name: str) -> bool:
    words = [word for word in name_words(name) if word not in vocabulary.TIME_FILLER_WORDS]
    if words[:1] == ["last"]:
        return len(words) == 2 and words[1] in vocabulary.BOOKKEEPING_WORDS | vocabulary.BOOKKEEPING_AFTER_LAST
    return len(words) == 1 and words[0] in vocabulary.BOOKKEEPING_WORDS
