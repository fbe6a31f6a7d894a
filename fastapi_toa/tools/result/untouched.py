"""Tells whether redaction would leave some columns as they are, although it changes other members of their rows.

A query can then read those columns without redacting every row. Where there is any doubt, the answer is no.
"""

import json
from typing import Any

from ...core.patterns import pattern_test
from ...redact.invisible import INVISIBLE_HINT
from ...redact.redactor import Redactor
from ...routes.credentials import CREDENTIAL_NAME_PATTERN
from ...values.cells import as_text
from ...values.walk import Location

# A credential's name as a value, and not as a key, may be the name of another member: {"key": NAME, "value": ...}.
# An escape or an invisible character may disguise such a name.
_may_name_other_value = pattern_test(rf'{CREDENTIAL_NAME_PATTERN}\\*"\s*[,\]}}]|\\u00[2-7]|{INVISIBLE_HINT}')


def are_untouched(columns: list[Any], location: Location, response_json: bytes, redactor: Redactor) -> bool:
    """`columns` are the rows at `location` of the response, with only the members that the query reads."""
    if _may_name_other_value(response_json):
        return False
    nested: Any = columns
    for key in reversed(location):
        nested = {key: nested}
    text = as_text(nested)
    if redactor.masker.may_change(text):
        return False
    if redactor.hider is None:
        return True
    if '\\"' in text:
        return False
    # No string has a quote in it, so every second part is a key or a value.
    strings = json.loads('["{}"]'.format('","'.join(set(text.split('"')[1::2]))))
    # Each is tried as a value and as a key, and so is each name of a key with dots.
    probe = dict.fromkeys(".".join(strings).split(".")) | {string: string for string in strings}
    return bool(redactor.without_hidden_names(probe) == probe)
