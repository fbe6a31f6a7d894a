"""Guesses from English names which routes and arguments a function in `tools=` or `search=` must not offer.

Such a function can match routes that the developer has not reviewed. A route that is named is offered in full.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ..core.names import fold, name_words
from ..core.problems import excerpt, invalid_argument
from ..schema.paths import declared_fields
from ..schema.walk import Schema, rewrite
from ..values.pathset import PathSet, without_paths
from ..values.walk import walk_value
from . import vocabulary
from .credentials import PASSWORD_TERMS, SECRET_TERMS
from .operation import Operation
from .signature import IN_BODY, Signature

# Words that may follow `users` in a path that still addresses a user: /users/me, /users/{id}.json.
_USER_PATH_SUFFIXES = vocabulary.SELF_PATH_TERMS | {"json"}


class SecretFlags(NamedTuple):
    """A route's boolean arguments that control secrets, such as `include_secrets`."""

    # The flags that keep their defaults, which reveal nothing.
    withheld: frozenset[str]
    # The flags that are always sent with the value that reveals nothing.
    fixed: dict[str, bool]
    # A flag that can be neither withheld nor fixed.
    unsafe: str | None
    # The withheld flags that a PUT would reset.
    stored: frozenset[str] = frozenset()


def unsafe_reason(operation: Operation) -> str | None:
    """The reason why a function in `tools=` or `search=` may not pick this route, or None if it may."""
    literal_parts = re.sub(r"\{\w+\}", "/", operation.path).split("/")
    segments = [words for words in map(name_words, literal_parts) if words]
    words = [word for segment in segments for word in segment]
    terms = _terms(words)
    if found := [term for term in terms if term in vocabulary.CREDENTIAL_PATH_TERMS]:
        return f"its path has the word {found[0]!r}"
    if operation.method not in ("POST", "PUT", "PATCH"):
        return None
    if found := [term for term in terms if term in vocabulary.ACCESS_PATH_TERMS]:
        return f"it writes, and its path has the word {found[0]!r}"
    last = next((word for word in reversed(words) if word not in _USER_PATH_SUFFIXES), "")
    if last.removesuffix("s") in vocabulary.USER_PATH_TERMS or segments[-1:] == [["me"]]:
        return "it writes a user, an account or a member"
    for field in _input_fields(operation.signature, through_lists=True):
        is_text = any(choice.get("type", "string") == "string" and "enum" not in choice for choice in field.choices)
        if is_text and not PASSWORD_TERMS.isdisjoint(_terms(name_words(field.name))):
            return f"it takes the password {field.name!r}"
    return None


def resets_many(bulk: Operation, single: Operation) -> bool:
    """Whether `bulk` takes a list of the records that `single` writes, with fields that a model may leave out.

    The path of `single` ends in a variable. We assume that a PATCH resets only the omitted fields of a nested object.
    """
    collection, _, variable = single.path.rstrip("/").rpartition("/")
    if not bulk.path.startswith(collection):
        return False
    suffix = bulk.path.removeprefix(collection)
    if suffix.strip("/") and (vocabulary.BULK_PATH_TERMS.isdisjoint(name_words(suffix)) or "{" in suffix):
        return False
    body = bulk.signature.body_shape
    identifiers = {"id", fold(variable.strip("{}"))}
    for record in (shape.items for shape in (body, *body.fields.values())):
        if id_fields := {name for name in record.fields if fold(name) in identifiers}:
            has_nested_optional = any(field.optional for field in record.fields.values())
            if has_nested_optional or (bulk.method == "PUT" and record.optional - id_fields):
                return True
    return False


def secret_flags(operation: Operation, already_fixed: Collection[str]) -> SecretFlags:
    withheld, fixed, stored = set(), {}, set()
    for field in _input_fields(operation.signature, through_lists=False):
        words = name_words(field.name)
        is_about_secrets = not SECRET_TERMS.isdisjoint(_terms(words)) or words[-1:] in (["token"], ["tokens"])
        is_boolean = any(choice.get("type") == "boolean" for choice in field.choices)
        if not (is_about_secrets and is_boolean) or field.argument in already_fixed:
            continue
        # The body of a PUT or a PATCH is stored, so a fixed value would change the record.
        is_stored = field.in_body and operation.method in ("PUT", "PATCH")
        safe = None if is_stored else _safe_value(words, in_body=field.in_body)
        default = field.schema.get("default")
        is_default_safe = safe is None or default is safe or (default is None and not safe)
        if not field.required and is_default_safe:
            withheld.add(field.argument if field.is_argument else field.name)
            if is_stored and operation.method == "PUT" and vocabulary.SHOWING_WORDS.isdisjoint(words):
                stored.add(field.name)
        elif safe is not None and field.is_argument:
            fixed[field.argument] = safe
        else:
            return SecretFlags(frozenset(), {}, field.name)
    return SecretFlags(frozenset(withheld), fixed, None, frozenset(stored))


def without_flags(schema: Schema, withheld: Collection[str]) -> Schema:
    """Removes these properties from an input schema at any depth, including from defaults and examples."""

    def change(node: Schema) -> Schema:
        if "properties" in node:
            node["properties"] = {name: field for name, field in node["properties"].items() if name not in withheld}
        return node | {
            keyword: without_paths(node[keyword], flags) for keyword in node.keys() & {"default", "examples"}
        }

    flags = PathSet.of(f"**.{name}" for name in withheld)
    return rewrite(schema, change)


def refuse_flags(arguments: Mapping[str, Any], withheld: Collection[str]) -> None:
    """Raises a Problem if a model sent a withheld flag, in any spelling and at any depth."""
    spellings = {"".join(name_words(name)) for name in withheld}
    for location, _ in walk_value(dict(arguments)):
        if location and isinstance(key := location[-1], str) and "".join(name_words(key)) in spellings:
            raise invalid_argument(excerpt(str(location[0])), f"may not set {excerpt(key)}; leave it out")


def _terms(words: list[str]) -> list[str]:
    """Each word, and each pair of adjacent words joined, without a plural s. So `api-keys` matches `apikey`."""
    return [term.removesuffix("s") for term in (*words, *map("".join, pairwise(words)))]


def _safe_value(words: list[str], *, in_body: bool) -> bool | None:
    """The flag's value that reveals no secret. None for a flag that only describes, such as `is_secret`."""
    if not vocabulary.MASKING_WORDS.isdisjoint(words):
        return True
    only_describes = words[0] in ("is", "has") or (in_body and vocabulary.SHOWING_WORDS.isdisjoint(words))
    return None if only_describes else False


class _InputField(NamedTuple):
    """An argument, or a declared field inside an argument. `choices` are the plain schemas of its value."""

    argument: str
    name: str
    schema: Schema
    choices: list[Schema]
    required: bool
    in_body: bool
    is_argument: bool


def _input_fields(signature: Signature, *, through_lists: bool) -> Iterator[_InputField]:
    for argument in signature.arguments:
        in_body = argument.place in IN_BODY
        for field in declared_fields(argument.schema, signature.definitions, through_collections=through_lists):
            is_argument = not field.path
            name = argument.name if is_argument else field.path[-1]
            required = argument.required if is_argument else field.is_required
            yield _InputField(argument.tool_name, name, field.schema, field.choices, required, in_body, is_argument)
