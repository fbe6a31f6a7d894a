"""Guesses from English names which routes and arguments a rule must not offer, and which routes ask first.

A rule is `search=True`, or a function in `tools=` or `search=`.
It can match routes that the developer has not reviewed. A route that is named is offered in full.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ..core.names import fold, name_words
from ..core.problems import excerpt, invalid_argument
from ..schema.paths import declared_fields
from ..schema.walk import Schema, rewrite
from ..values.pathset import PathSet, without_paths
from ..values.walk import walk_value
from . import effects, vocabulary
from .credentials import PASSWORD_TERMS, SECRET_TERMS
from .matching import FieldMatcher
from .operation import Operation
from .signature import IN_BODY, Signature

# Words that may follow `users` in a path that still addresses a user: /users/me, /users/{id}.json.
_USER_PATH_SUFFIXES = vocabulary.SELF_PATH_TERMS | {"json"}


class GuardedInputs(NamedTuple):
    """The inputs that a rule keeps from a model: flags such as `include_secrets`, and fields such as `permissions`."""

    # The inputs that a model may not send.
    withheld: frozenset[str]
    # The flags that are always sent with the value that reveals nothing.
    fixed: dict[str, bool]
    # The withheld fields that the route resets, unless an edit sends their stored values back.
    resettable: frozenset[str]
    # Why the route must be left out: an input can be neither withheld nor fixed.
    unsafe: str | None = None


def asks_first(operation: Operation) -> bool:
    """Whether `search=True` has the user confirm each call of this route."""
    if operation.read_only:
        return False
    # The method or the function's name may say something else, as with a soft delete at `PATCH /{id}/delete`.
    endings = [*effects.path_segments(operation.path)[-1:], name_words(operation.function_name)[-1:]]
    deletes = "delete" in (operation.effect, *map(effects.effect_of_first_verb, endings))
    return deletes or not vocabulary.CONFIRM_TERMS.isdisjoint(_route_terms(operation))


def unsafe_reason(operation: Operation) -> str | None:
    """The reason why a rule may not pick this route, or None if it may."""
    return _credential_reason(operation) or (_read_reason if operation.read_only else _write_reason)(operation)


def _read_reason(operation: Operation) -> str | None:
    """The reason to think that a read is really a write, as `GET /notes/{id}/delete` is."""
    ends_in_verb = effects.path_segments(operation.path)[-1:] in ([["delete"]], [["remove"]])
    has_read_name = effects.effect_of_first_verb(name_words(operation.function_name)) == "action"
    return "it may delete, though it is marked read-only" if ends_in_verb and not has_read_name else None


def _write_reason(operation: Operation) -> str | None:
    """The reason to think that a write runs code, changes access, creates a key or wipes in bulk."""
    terms = _route_terms(operation)
    risks = (
        ("run code", vocabulary.CODE_TERMS),
        ("change access", vocabulary.ACCESS_TERMS),
        ("wipe in bulk", vocabulary.WIPE_TERMS),
    )
    for risk, risky_terms in risks:
        if found := terms & risky_terms:
            return f"it may {risk}, since its name or path has the word {min(found)!r}"
    if "key" in terms and (operation.effect == "create" or terms & vocabulary.KEY_MAKING_TERMS):
        return "it creates a key"
    if operation.effect == "delete" and "all" in terms:
        return "it deletes, and its name or path has the word 'all'"
    if operation.effect == "delete" and not _needs_an_argument(operation):
        return "it deletes, and needs no argument that says what to delete"
    return None


def _needs_an_argument(operation: Operation) -> bool:
    return bool(operation.path_variables) or any(argument.required for argument in operation.signature.arguments)


def _credential_reason(operation: Operation) -> str | None:
    """The reason to think that a route handles credentials, or could give an agent lasting access."""
    segments = effects.path_segments(operation.path)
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


def guarded_inputs(operation: Operation, already_fixed: Collection[str]) -> GuardedInputs:
    withheld: list[_InputField] = []
    fixed, unsafe = {}, None
    for field in _input_fields(operation.signature, through_lists=False):
        if field.argument in already_fixed or not _is_secret_flag(field):
            continue
        # The body of an update is stored, so a fixed value would change the record.
        is_stored = field.in_body and operation.effect == "update"
        safe = None if is_stored else _safe_value(name_words(field.name), in_body=field.in_body)
        default = field.schema.get("default")
        is_default_safe = safe is None or default is safe or (default is None and not safe)
        if not field.required and is_default_safe:
            withheld.append(field)
        elif safe is not None and field.is_argument:
            fixed[field.argument] = safe
        else:
            unsafe = f"its argument {field.name!r} controls secrets, and has no safe default"

    access_fields = [field for field in _access_fields(operation) if field.argument not in already_fixed]
    optional = [field for field in access_fields if field.in_body and not field.required]
    # A name is withheld at every depth, so the model could not send the required field either.
    if needed := {field.name for field in optional} & {field.name for field in access_fields if field.required}:
        unsafe = f"its field {min(needed)!r} changes access, and is required in one place but optional in another"
    withheld += optional

    names = frozenset(field.argument if field.is_argument else field.name for field in withheld)
    resettable = frozenset(field.name for field in withheld if _is_reset_if_omitted(operation, field))
    return GuardedInputs(names, fixed, resettable, unsafe)


def _is_secret_flag(field: _InputField) -> bool:
    words = name_words(field.name)
    is_about_secrets = not SECRET_TERMS.isdisjoint(_terms(words)) or words[-1:] in (["token"], ["tokens"])
    return is_about_secrets and any(choice.get("type") == "boolean" for choice in field.choices)


def _access_fields(operation: Operation) -> list[_InputField]:
    if operation.read_only:
        return []
    fields = _input_fields(operation.signature, through_lists=True)
    return [field for field in fields if fold(field.name) in vocabulary.ACCESS_FIELDS]


def _is_reset_if_omitted(operation: Operation, field: _InputField) -> bool:
    """Whether an update stores a field's default. A default of None nearly always means "leave it as it is"."""
    if operation.effect != "update" or operation.method == "PATCH" or not field.in_body:
        return False
    matcher = FieldMatcher(operation)
    models = (model for shape in operation.signature.body_shape.descendants for model in shape.models)
    defaults_to_none = all(
        matcher.defaults_to_none(model, field.name) for model in models if field.name in model.fields
    )
    # A flag such as `include_secrets` shapes the response, and is not stored.
    return not defaults_to_none and vocabulary.SHOWING_WORDS.isdisjoint(name_words(field.name))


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
    """Raises a Problem if a model sent a withheld input, in any spelling and at any depth."""
    spellings = {"".join(name_words(name)) for name in withheld}
    for location, _ in walk_value(dict(arguments)):
        if location and isinstance(key := location[-1], str) and "".join(name_words(key)) in spellings:
            raise invalid_argument(excerpt(str(location[0])), f"may not set {excerpt(key)}; leave it out")


def _route_terms(operation: Operation) -> set[str]:
    """The terms in a route's function name and in each segment of its path."""
    parts = (name_words(operation.function_name), *effects.path_segments(operation.path))
    return {term for words in parts for term in (*words, *_terms(words))}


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
