"""Applies one tool's `hide`, `reveal` and `fixed` to its route's responses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from fastapi.security.api_key import APIKeyBase

from ..compat import fastapi as fastapi_compat
from ..core.names import fold
from ..core.problems import Header
from ..http.request import Credentials
from ..routes.credentials import MIN_TOKEN_LENGTH
from ..routes.operation import Operation, Tool
from ..schema.choices import choices_of
from ..schema.walk import Schema, walk_schema
from ..values.pathset import PathSet
from ..values.walk import texts_in
from .errors import redact_error
from .hide import Hider
from .known import KnownSecret, credentials_by_name, may_hold_token, tokens_in
from .mask import Literals, Masker

# An agent makes call after call with one token, so a tool keeps the redactors of its latest callers.
_CACHED_REDACTORS = 32


class RedactionRules:
    """What one tool keeps from a model, whoever calls it."""

    def __init__(self, operation: Operation, tool: Tool) -> None:
        self._operation = operation
        self._tool = tool

    @cached_property
    def hider(self) -> Hider | None:
        return Hider(self._operation, self._tool.hide) if self._tool.hide else None

    @cached_property
    def fixed(self) -> dict[str, Any]:
        """The fixed values, under the folded forms of the tool's and the route's names for them."""
        arguments = self._operation.signature.by_tool_name
        return {
            fold(key): value for name, value in self._tool.fixed.items() for key in (name, arguments[name].wire_name)
        }

    def redactor(self, credentials: Credentials | None = None) -> Redactor:
        """The redactor for a request that is made with these credentials."""
        if credentials is None:
            return self._cached_redactor((), False, ())
        keys, scheme_names = self._operation.credential_keys, self._scheme_names
        headers = tuple(
            [header for header in credentials.headers if may_hold_token(header[0]) or header[0] in scheme_names]
        )
        in_query = tuple(credentials.query_credentials(keys)) if keys else ()
        return self._cached_redactor(headers, credentials.caller is not None, in_query)

    @cached_property
    def _cached_redactor(self) -> Callable[[tuple[Header, ...], bool, tuple[tuple[str, str], ...]], Redactor]:
        return lru_cache(_CACHED_REDACTORS)(self._new_redactor)

    def _new_redactor(
        self, headers: tuple[Header, ...], is_exchanged: bool, in_query: tuple[tuple[str, str], ...]
    ) -> Redactor:
        exchanged, forwarded = tokens_in(headers, is_exchanged, self._scheme_names)
        forwarded += (KnownSecret(value) for _, value in in_query if len(value) >= MIN_TOKEN_LENGTH)
        masker = Masker(self._fixed_secrets + exchanged, forwarded, self._reveal, lambda: self._literals)
        return Redactor(self, self.hider, masker)

    @cached_property
    def _reveal(self) -> PathSet | bool:
        reveal = self._tool.reveal
        if reveal is True:
            return True
        return PathSet.of(reveal, fold) if reveal else False

    @cached_property
    def _scheme_names(self) -> frozenset[bytes]:
        """The names of the headers and cookies that the route's API-key schemes read."""
        dependant = fastapi_compat.dependant_of(self._operation.route)
        schemes = map(fastapi_compat.security_scheme_of, fastapi_compat.walk_dependencies(dependant))
        return frozenset(scheme.model.name.lower().encode() for scheme in schemes if isinstance(scheme, APIKeyBase))

    @cached_property
    def _fixed_secrets(self) -> list[KnownSecret]:
        tool = self._tool
        texts = {text for name in tool.secret_arguments for text in texts_in(tool.fixed[name])}
        return [KnownSecret(text) for text in texts.union(credentials_by_name(dict(tool.fixed))) if text]

    @cached_property
    def _literals(self) -> Literals:
        """Masking one of these texts would make a result fail its output schema."""
        output = self._operation.output
        if not (self._tool.output_schema and output.is_json):
            return ()
        return _literals_in({"properties": {"": output.schema}, "$defs": output.schema.get("$defs", {})})


@dataclass(frozen=True, slots=True, repr=False)
class Redactor:
    """Redacts the response to one request. `carried` are texts in that request which the model was never shown."""

    rules: RedactionRules
    hider: Hider | None
    masker: Masker
    carried: Sequence[str] = ()

    def carrying(self, values: Iterable[Any]) -> Redactor:
        """A redactor that also keeps these JSON values out of errors, which may echo the request."""
        return replace(self, carried=[*self.carried, *texts_in(list(values))])

    def may_change(self, text: str) -> bool:
        """A quick test of a value's JSON. If it is false, there is nothing to redact."""
        return self.hider is not None or self.masker.may_change(text)

    def result(self, value: Any) -> Any:
        """A copy of a successful response's JSON, with hidden fields removed and credentials masked."""
        return self.masker.value(self.hider.result(value) if self.hider else value)

    def error(self, body: Any) -> Any:
        """A copy of an error response's JSON or text, without anything that the model must not see."""
        return redact_error(body, self.masker, self.hider, self.rules.fixed, self.carried)

    def without_hidden_names(self, value: Any) -> Any:
        """For a value outside the response's body, such as a URL whose query has a hidden name."""
        return self.hider.anywhere(value)[0] if self.hider else value


def masker_for(credentials: Credentials, output_schema: Schema | None) -> Masker:
    """The masker for a tool that is not a route. It leaves alone the texts that the output schema lists."""
    exchanged, forwarded = tokens_in(credentials.headers, bool(credentials.caller), ())
    return Masker(exchanged, forwarded, literals=cache(partial(_literals_in, output_schema)))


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
