"""Tells whether redaction would leave the cells that a query reads as they are.

The query can then read them without redacting every row. Where there is any doubt, the answer is no.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from ...core.patterns import pattern_test
from ...redact.invisible import INVISIBLE_HINT
from ...redact.redactor import Redactor
from ...routes.credentials import CREDENTIAL_NAME_PATTERN
from ...values.cells import as_text
from ...values.walk import Location
from ..query.columns import Batch

# A credential's name as a value, and not as a key, may be the name of another member: {"key": NAME, "value": ...}.
# An escape or an invisible character may disguise such a name.
_may_name_other_value = pattern_test(rf'{CREDENTIAL_NAME_PATTERN}\\*"\s*[,\]}}]|\\u00[2-7]|{INVISIBLE_HINT}')


def are_untouched(batch: Batch, location: Location, response_json: Callable[[], bytes], redactor: Redactor) -> bool:
    """`batch` is from the rows at `location`. `response_json` returns the response with those rows in it."""
    # Masking changes no number, true, false or null. So such cells need no look at their surroundings.
    has_text = any(column.has_text for column in batch.columns)
    if has_text and not redactor.may_change((json := response_json()).decode()):
        return True
    if has_text and _may_name_other_value(json):
        return False
    for column in batch.columns:
        names = [*map(str, location), *column.path.names]
        # Names in a row may also be one key with dots.
        keys = dict.fromkeys([*names, *accumulate(names, "{}.{}".format)], "text" if column.has_text else 0)
        if _may_change(keys, redactor) or _may_change(column.distinct_texts(), redactor):
            return False
    return True


def _may_change(value: Any, redactor: Redactor) -> bool:
    return redactor.masker.may_change(as_text(value)) or redactor.without_hidden_names(value) != value
