"""Refuses an edit after which a kept credential would no longer be recognized, and so would be shown to the model.

For example, the edit renames the `key` beside a secret `value`, or changes `PASSWORD=` in a text.
"""

from typing import Any

from pydantic_core import from_json

from ...core.problems import excerpt, invalid_at
from ...redact.mask import Masker
from ...redact.members import names_a_value
from ...values.numbers import encode_exact
from ...values.walk import walk_value
from .fields import Edit, without_indexes
from .keep import Credential
from .merge import Merge
from .stored import Stored


def may_rename_secret(edit: Edit, name: str) -> bool:
    """Whether a top-level field may be the name by which another field of the record is known as a credential."""
    record = edit.reader.declared_record if edit.reader else None
    return names_a_value(name, {*edit.body.fields, *(record[1].fields if record else ())})


def refuse_uncovering(edit: Edit, record: Stored, merge: Merge) -> None:
    if not record.has_secrets:
        return
    # A name gives away only what is beside it: a value in a changed field, or a string at the top of the record.
    changed = {difference.location[0] for difference in merge.differences if difference.location}
    stored_keys = edit.matcher.match(merge.body, record.members)
    names = {key: name for name, key in stored_keys.items()}
    credentials, after = {}, {}
    for key, value in record.members.items():
        if type(value) is str and key not in names:
            after[key] = value
            credentials[key,] = Credential(value, record.child(key).hidden_spans())
    after |= {name: value for name, value in merge.body.items() if name in changed or type(value) is str}
    all_credentials = credentials | merge.keeper.credentials
    if not any(credential.spans and location[0] in after for location, credential in all_credentials.items()):
        return

    masked = _masked(after)
    for location, text in walk_value(masked.value):
        credential = all_credentials.get(location)
        if credential is None or type(text) is not str or _stays_hidden(credential, masked.at(location)):
            continue
        # The value may be hidden for another reason, such as `hide=` or the name of a wrapper.
        before = _masked(record.value).child(stored_keys.get(str(location[0]), str(location[0])))
        if credential.stored_text in before.secrets():
            name = excerpt(edit.dotted_path(without_indexes(location)))
            cause = (
                f"this change would uncover the hidden value in {name}. Keep the name beside it, or send a new value"
            )
            raise invalid_at((*edit.prefix, *location), cause)


def _masked(members: dict[str, Any]) -> Stored:
    value = from_json(encode_exact(members))
    return Stored(value, Masker().value(value))


def _stays_hidden(credential: Credential, written: Stored) -> bool:
    spans = written.hidden_spans()
    return all(any(start <= first and last <= end for start, end in spans) for first, last in credential.spans)
