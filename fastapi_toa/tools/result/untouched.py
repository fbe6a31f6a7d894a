"""Tells whether redaction would leave the cells that a query reads as they are.

The query can then read them without redacting every row. Where there is any doubt, the answer is no.
"""

from collections.abc import Callable
from itertools import accumulate

from ...core.patterns import pattern_test
from ...redact.hide import Hider
from ...redact.invisible import INVISIBLE_HINT
from ...redact.members import may_be_named_by_neighbour
from ...redact.redactor import Redactor
from ...routes.credentials import CREDENTIAL_NAME_PATTERN
from ...schema.paths import can_hold
from ...schema.walk import Schema
from ...values.cells import as_text
from ...values.paths import quoted_path
from ...values.pathset import PathSet
from ...values.walk import Location
from ..query.columns import Batch, Column

# A credential's name as a value, and not as a key, may be the name of another member: {"key": NAME, "value": ...}.
# An escape or an invisible character may disguise such a name.
_may_name_other_value = pattern_test(rf'{CREDENTIAL_NAME_PATTERN}\\*"\s*[,\]}}]|\\u00[2-7]|{INVISIBLE_HINT}')


class UntouchedCheck:
    """Checks the batches of one query, which are from the rows at `location`. `schema` has no hidden field."""

    def __init__(self, location: Location, schema: Schema, redactor: Redactor) -> None:
        self._location = tuple(map(str, location))
        self._schema = schema
        self._redactor = redactor

    def passes(self, batch: Batch, response_json: Callable[[], bytes]) -> bool:
        """`response_json` returns the response with the batch's rows in it."""
        if (hider := self._redactor.hider) and any(self._may_be_hidden(column, hider) for column in batch.columns):
            return False
        # Masking changes no number, true, false or null.
        with_text = [column for column in batch.columns if column.has_text]
        if any(map(self._may_change_text, with_text)):
            return False
        return not (any(map(self._depends_on_neighbours, with_text)) and _may_name_other_value(response_json()))

    def _may_be_hidden(self, column: Column, hider: Hider) -> bool:
        keys = dict.fromkeys(self._keys(column), 0)
        if hider.anywhere(keys)[0] == keys:
            return False
        # With `hide=["customer.id"]`, the row's own `id` is shown, if the response has the shape that is declared.
        names = (*self._location, *column.path.names)
        is_on_hide_path = any(paths.is_match for paths in accumulate(names, PathSet.after, initial=hider.paths))
        return is_on_hide_path or not can_hold(self._schema, quoted_path(names), undeclared=False)

    def _may_change_text(self, column: Column) -> bool:
        texts, masker = column.distinct_texts(), self._redactor.masker
        if masker.may_change(as_text(dict.fromkeys(self._keys(column), "text"))) or masker.may_change(as_text(texts)):
            return True
        return bool(self._redactor.without_hidden_names(texts) != texts)

    def _depends_on_neighbours(self, column: Column) -> bool:
        return (
            bool(column.inner_lists) or dict in column.types or any(map(may_be_named_by_neighbour, self._keys(column)))
        )

    def _keys(self, column: Column) -> list[str]:
        """The keys on the way to the column. Names that follow each other may also be one key with dots."""
        names = [*self._location, *column.path.names]
        return [*names, *accumulate(names, "{}.{}".format)]
