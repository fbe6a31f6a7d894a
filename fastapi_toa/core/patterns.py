"""A quick test for a regular expression in a large text."""

from collections.abc import Callable

from pydantic_core import SchemaValidator, core_schema


def pattern_test(pattern: str) -> Callable[[str | bytes], bool]:
    """A function that tells whether a text contains the pattern.

    It uses Pydantic's regex engine, which runs in linear time and about 20 times as fast as `re`.
    """
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
