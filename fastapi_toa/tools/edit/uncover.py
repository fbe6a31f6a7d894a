"""Refuses an edit after which a kept credential would no longer be recognized, and so would be shown to the model.

For example, the edit renames the `key` beside a secret `value`, or changes `PASSWORD=` in a text.
"""

from typing import Any

from pydantic_core import from_json

from ...core.problems import invalid_at
from ...redact.mask import Masker
from ...redact.members import names_a_value
from ...values.numbers import encode_exact
from ...values.walk import walk_value
from .fields import Edit
from .keep import Credential
from .merge import Merge
from .stored import ABSENT, UNKNOWN, Stored


def may_rename_secret(edit: Edit, name: str) -> bool:
    """Whether a top-level field may be the name by which another field of the record is known as a credential."""
    record = edit.reader.declared_record if edit.reader else None
    return names_a_value(name, {*edit.body.fields, *(record[1].fields if record else ())})


def refuse_uncovering(edit: Edit, record: Stored, merge: Merge) -> None:
    if not record.has_secrets:
        return
    # A name gives away only what is beside it, so most of the record need not be checked.
    changed = {str(difference.location[0]) for difference in merge.differences if difference.location}
    after = {name: value for name, value in merge.body.items() if name in changed}
    credentials = merge.keeper.credentials
    changed_keys = edit.matcher.match(changed, record.members)
    if any(names_a_value(name, record.members) for name in changed):
        beside = {key: value for key, value in record.members.items() if key not in changed_keys.values()}
        after |= beside
        for location, text in walk_value(beside):
            if type(text) is str and record.at(location).shown is not ABSENT:
                credentials[location] = Credential(text, record.at(location).hidden_spans())
    at_risk = {location: each for location, each in credentials.items() if each.spans and location[0] in after}
    if not at_risk:
        return

    masked = _masked(after)
    written = (location for location, text in walk_value(masked.value) if location in at_risk and type(text) is str)
    uncovered = [location for location in written if not _stays_hidden(at_risk[location], masked.at(location))]
    before = _masked(record.value) if uncovered else UNKNOWN
    for location in uncovered:
        # The value may have been hidden for another reason, such as the name of the object that the response has it in.
        field = before.child(changed_keys.get(str(location[0]), str(location[0])))
        if at_risk[location].stored_text in field.secrets():
            cause = "is hidden, and this change would uncover it. Keep the name beside it, or also send a new value"
            raise invalid_at((*edit.prefix, *location), cause)


def _masked(members: dict[str, Any]) -> Stored:
    value = from_json(encode_exact(members))
    return Stored(value, Masker().value(value))


def _stays_hidden(credential: Credential, written: Stored) -> bool:
    spans = written.hidden_spans()
    return all(any(start <= first and last <= end for start, end in spans) for first, last in credential.spans)
