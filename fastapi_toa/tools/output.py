"""What a tool promises of its results, and what it keeps out of them. All of it is worked out once for the tool."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import jsonschema_rs
from fastapi.security.api_key import APIKeyBase

from ..compat import fastapi as fastapi_compat
from ..core.names import fold
from ..core.problems import Header
from ..http.request import Credentials
from ..routes import vocabulary
from ..routes.credentials import MIN_TOKEN_LENGTH, is_credential, is_credential_name
from ..routes.operation import Operation, Tool
from ..schema.choices import choices_of, types_of
from ..schema.paths import schema_without
from ..schema.portable import output_for_hosts
from ..schema.walk import Schema, rewrite, walk_schema
from ..values.pathset import PathSet
from ..values.walk import named_values, texts_in
from .hiding import Hider
from .secrets import KnownSecret, Literals, Masker

# Only the shape of a result is promised. Clients also enforce formats and bounds, which routes do not
# keep to (a datetime with no zone is no `date-time`), and would then throw a good result away.
_SHAPE_KEYWORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
    | {"$ref", "$defs", "title", "description"}
)
_PAGE: Schema = {"type": "object", "description": "Only if this is a part of the result: which part, and what follows."}
_LINKS: Schema = {"type": "object", "description": "Where the response points, and the tool call that fetches that."}
_SHORTEST_SENT = 8
_LOGIN_COOKIE = re.compile("|".join(vocabulary.LOGIN_COOKIE_PARTS).encode(), re.IGNORECASE)


class ToolOutput:
    """`hidden` are the paths that the tool hides, and `hider` takes them out of an answer."""

    def __init__(self, operation: Operation, tool: Tool) -> None:
        self.operation = operation
        self.tool = tool
        self._reveal = PathSet.of(tool.reveal, fold) if tool.reveal and tool.reveal is not True else tool.reveal is True

    @cached_property
    def hider(self) -> Hider | None:
        return Hider(self.operation, self.tool.hide) if self.tool.hide else None

    @property
    def hidden(self) -> PathSet | None:
        return self.hider.paths if self.hider else None

    @cached_property
    def result_schema(self) -> Schema:
        """What the route declares of its body, less the hidden fields."""
        declared = self.operation.output.schema
        return schema_without(declared, self.hidden) if self.hidden else declared

    @cached_property
    def schema(self) -> Schema | None:
        """The tool's output schema."""
        tool = self.tool
        if not tool.output_schema or not self.operation.output.is_json:
            return None
        schema = _as_object(rewrite(self.result_schema, _shape_only))
        if schema is None:
            return None
        if tool.pick:
            schema = _allowing(schema, "_page", _PAGE)
        if tool.links:
            schema = _allowing(schema, "_links", _LINKS)
        return output_for_hosts(rewrite(schema, _requiring_nothing) if tool.fields else schema)

    @cached_property
    def fits(self) -> Callable[[Any], bool] | None:
        """Tests a result against the output schema."""
        try:
            return jsonschema_rs.Draft202012Validator(self.schema).is_valid if self.schema else None
        except jsonschema_rs.ValidationError:
            # A schema that was written by hand may be no valid one, and then promises nothing.
            return None

    def masker(self, credentials: Credentials | None) -> Masker:
        """For a call that is made with these credentials."""
        if credentials is None:
            return self._masker_of((), False, ())
        keys, named = self.operation.credential_keys, self._scheme_headers
        headers = tuple([(name, value) for name, value in credentials.headers if _holds_token(name) or name in named])
        in_query = tuple(credentials.query_credentials(keys)) if keys else ()
        return self._masker_of(headers, credentials.caller is not None, in_query)

    @cached_property
    def _masker_of(self) -> Callable[[tuple[Header, ...], bool, tuple[tuple[str, str], ...]], Masker]:
        """An agent makes call after call with one token, so the latest few maskers are kept."""

        @lru_cache(maxsize=32)
        def masker_of(headers: tuple[Header, ...], is_exchanged: bool, in_query: tuple[tuple[str, str], ...]) -> Masker:
            exchanged, forwarded = _tokens_in(headers, is_exchanged, self._scheme_headers)
            forwarded += (KnownSecret(value) for _, value in in_query if len(value) >= MIN_TOKEN_LENGTH)
            return Masker(self._fixed_secrets + exchanged, forwarded, self._reveal, self._literals)

        return masker_of

    @cached_property
    def _scheme_headers(self) -> frozenset[bytes]:
        """The names of the headers and cookies that the route's API-key schemes read."""
        dependant = fastapi_compat.dependant_of(self.operation.route)
        schemes = map(fastapi_compat.security_scheme_of, fastapi_compat.walk_dependencies(dependant))
        return frozenset(scheme.model.name.lower().encode() for scheme in schemes if isinstance(scheme, APIKeyBase))

    @cached_property
    def _fixed_secrets(self) -> list[KnownSecret]:
        tool = self.tool
        texts = {text for name in tool.secret_arguments for text in texts_in(tool.fixed[name])}
        return [KnownSecret(text) for text in texts.union(_named_as_secrets(dict(tool.fixed))) if text]

    @cached_property
    def _literals(self) -> Callable[[], Literals]:
        return cache(partial(_literals_in, self.schema))


def masker_for(credentials: Credentials, output_schema: Schema | None) -> Masker:
    """For a tool that is no route. It spares the texts that the tool's output schema lists."""
    exchanged, forwarded = _tokens_in(credentials.headers, bool(credentials.caller), ())
    return Masker(exchanged, forwarded, literals=cache(partial(_literals_in, output_schema)))


def free_name(name: str, taken: Container[str]) -> str:
    """The name of a member that we add to a result. A route's own `_links` stays, and ours is then `__links`."""
    while name in taken:
        name = "_" + name
    return name


def _tokens_in(
    headers: Iterable[Header], is_exchanged: bool, named: Container[bytes]
) -> tuple[list[KnownSecret], list[KnownSecret]]:
    """The exchanged token, and the caller's own credentials that we forward. `named` headers and cookies hold some."""
    exchanged: list[KnownSecret] = []
    forwarded: list[bytes] = []
    for name, value in headers:
        if name == b"cookie":
            # Other cookies hold ids and settings, which results rightly hold too.
            cookies = (cookie.strip().partition(b"=") for cookie in value.split(b";"))
            forwarded += (
                each.strip(b'"') for key, _, each in cookies if _LOGIN_COOKIE.search(key) or key.lower() in named
            )
        elif _holds_token(name) or name in named:
            token = value.rpartition(b" ")[2]
            if is_exchanged and name == b"authorization":
                # A very short one may also be the user's name.
                exchanged.append(KnownSecret((token if len(token) >= _SHORTEST_SENT else value).decode("latin-1")))
            else:
                forwarded.append(token)
    return exchanged, [KnownSecret(token.decode("latin-1")) for token in forwarded if len(token) >= MIN_TOKEN_LENGTH]


def _literals_in(schema: Schema | None) -> Literals:
    found: set[tuple[str | None, str]] = set()
    definitions = (schema or {}).get("$defs", {})
    for node in walk_schema(schema or {}):
        found.update(("", name) for name in (*node.get("properties", ()), *node.get("required", ())))
        for name, field in {**node.get("properties", {}), None: node.get("additionalProperties")}.items():
            for choice in choices_of(field, definitions, through_lists=True) if isinstance(field, dict) else ():
                options = [*choice.get("enum", ()), choice.get("const")]
                found.update((name, option) for option in options if isinstance(option, str))
    return found


@lru_cache(maxsize=1024)
def _holds_token(name: bytes) -> bool:
    return name == b"cookie" or is_credential_name(name.decode("latin-1"))


def _named_as_secrets(value: Any) -> Iterator[str]:
    """The texts under a credential's name. A fixed token may be shorter than one that is found in a result."""
    for name, member in named_values(value):
        is_long = isinstance(member, str) and len(member) >= _SHORTEST_SENT
        if is_credential(name, member) or (is_long and is_credential_name(name)):
            yield member.removeprefix("Bearer ")


def _as_object(schema: Schema) -> Schema | None:
    definitions = schema.pop("$defs", {})
    if "object" not in types_of(schema, definitions):
        schema = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
    elif schema.get("type") != "object" or "anyOf" in schema:
        # It would take a choice at the root, which some clients refuse.
        return None
    return schema | {"$defs": definitions} if definitions else schema


def _allowing(schema: Schema, name: str, member: Schema) -> Schema:
    """The object's schema with a member of ours, under each name that it may get."""
    fields, values = schema.get("properties", {}), schema.get("additionalProperties")
    own = fields.get(name, values if isinstance(values, dict) else None)
    added = {name: {"anyOf": [own, member]}, "_" + name: member} if own else {name: member if own is None else own}
    return schema | {"properties": fields | added}


def _shape_only(schema: Schema) -> Schema:
    if "oneOf" in schema:
        schema["anyOf"] = schema["oneOf"]
    if "prefixItems" in schema:
        schema["items"] = schema["items"] if schema.get("maxItems") == len(schema["prefixItems"]) else {}
    if "patternProperties" in schema or schema.get("additionalProperties") is False:
        schema.pop("additionalProperties", None)
    return {keyword: value for keyword, value in schema.items() if keyword in _SHAPE_KEYWORDS}


def _requiring_nothing(schema: Schema) -> Schema:
    schema.pop("required", None)
    return schema
