"""The routes and arguments that a function in `tools=` or `search=` never offers, told by their English names.

Such a function is a rule for hundreds of routes that nobody read. Naming a route offers it whole.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ..core.names import fold, name_words
from ..core.problems import excerpt, invalid_argument
from ..schema.paths import declared_fields
from ..schema.walk import Schema, rewrite
from ..values.pathset import PathSet, without
from ..values.walk import walk_value
from . import vocabulary
from .credentials import PASSWORD_TERMS, SECRET_TERMS
from .operation import Operation
from .signature import Place, Signature

# What may follow a user in a path that still ends at one: /users/me, /users/{id}.json.
_AFTER_A_PERSON = vocabulary.SELF_PATH_TERMS | {"json"}


class SecretFlags(NamedTuple):
    """A route's boolean arguments that name secrets, such as `include_secrets`.

    The `withheld` keep their defaults, which show nothing. The `fixed` are sent with the value that shows nothing.
    `unsafe` names one for which neither would do. `stored` are those of the withheld that a PUT would reset.
    """

    withheld: frozenset[str]
    fixed: dict[str, bool]
    unsafe: str | None
    stored: frozenset[str] = frozenset()


def sensitivity(operation: Operation) -> str | None:
    """Why a function may not pick this route, or None if it may."""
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
    last = next((word for word in reversed(words) if word not in _AFTER_A_PERSON), "")
    if last.removesuffix("s") in vocabulary.USER_PATH_TERMS or segments[-1:] == [["me"]]:
        return "it writes a user, an account or a member"
    for field in _inputs(operation.signature, through_lists=True):
        is_text = any(each.get("type", "string") == "string" and "enum" not in each for each in field.choices)
        if is_text and not PASSWORD_TERMS.isdisjoint(_terms(name_words(field.name))):
            return f"it takes the password {field.name!r}"
    return None


def resets_many(many: Operation, one: Operation) -> bool:
    """Whether `many` takes a list of the records that `one` writes, with fields that a model may leave out.

    The path of `one` ends in a variable. A PATCH is taken to reset only what is left out of an object inside a record.
    """
    collection, _, last = one.path.rstrip("/").rpartition("/")
    if not many.path.startswith(collection):
        return False
    rest = many.path.removeprefix(collection)
    if rest.strip("/") and (vocabulary.BULK_PATH_TERMS.isdisjoint(name_words(rest)) or "{" in rest):
        return False
    body = many.signature.body_shape
    identifiers = {"id", fold(last.strip("{}"))}
    for record in (shape.items for shape in (body, *body.fields.values())):
        if keys := {name for name in record.fields if fold(name) in identifiers}:
            inner = any(field.optional for field in record.fields.values())
            if inner or (many.method == "PUT" and record.optional - keys):
                return True
    return False


def secret_flags(operation: Operation, already_fixed: Collection[str]) -> SecretFlags:
    withheld, fixed, stored = set(), {}, set()
    for field in _inputs(operation.signature, through_lists=False):
        words = name_words(field.name)
        names_secrets = not SECRET_TERMS.isdisjoint(_terms(words)) or words[-1:] in (["token"], ["tokens"])
        is_boolean = any(each.get("type") == "boolean" for each in field.choices)
        if not (names_secrets and is_boolean) or field.argument in already_fixed:
            continue
        # The body of a PUT or a PATCH is stored, so a value that we chose would change the record.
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
    """An input schema without these properties, at any depth, and in no default that a model might copy."""

    def change(node: Schema) -> Schema:
        if "properties" in node:
            node["properties"] = {name: each for name, each in node["properties"].items() if name not in withheld}
        return node | {keyword: without(node[keyword], flags) for keyword in node.keys() & {"default", "examples"}}

    flags = PathSet.of(f"**.{name}" for name in withheld)
    return rewrite(schema, change)


def refuse_flags(arguments: Mapping[str, Any], withheld: Collection[str]) -> None:
    """Raises a Problem if a model sent one of these, in any spelling and at any depth."""
    spellings = {"".join(name_words(name)) for name in withheld}
    for location, _ in walk_value(dict(arguments)):
        if location and isinstance(key := location[-1], str) and "".join(name_words(key)) in spellings:
            raise invalid_argument(excerpt(str(location[0])), f"may not set {excerpt(key)}; leave it out")


def _terms(words: list[str]) -> list[str]:
    """Each word, and each pair as one, without a plural's ending. So `api-keys` has what `apikey` has."""
    return [term.removesuffix("s") for term in (*words, *map("".join, pairwise(words)))]


def _safe_value(words: list[str], *, in_body: bool) -> bool | None:
    """The value of a flag that shows no secret. None for one that only describes, such as `is_secret`."""
    if not vocabulary.MASKING_WORDS.isdisjoint(words):
        return True
    describes = words[0] in ("is", "has") or (in_body and vocabulary.SHOWING_WORDS.isdisjoint(words))
    return None if describes else False


class _Field(NamedTuple):
    """An argument, or a declared field inside one. `choices` are the plain schemas that its value may have."""

    argument: str
    name: str
    schema: Schema
    choices: list[Schema]
    required: bool
    in_body: bool
    is_argument: bool


def _inputs(signature: Signature, *, through_lists: bool) -> Iterator[_Field]:
    for argument in signature.arguments:
        in_body = argument.place in (Place.FIELD, Place.WHOLE_BODY)
        for field in declared_fields(argument.schema, signature.definitions, through_collections=through_lists):
            is_argument = not field.path
            name = argument.name if is_argument else field.path[-1]
            required = argument.required if is_argument else field.is_required
            yield _Field(argument.tool_name, name, field.schema, field.choices, required, in_body, is_argument)
