"""Finds the access token in the JSON response of the app's password route.

Finding a token does not sign the user in: the app's `subject` dependency must still accept the token. But an app may
sign a second-factor challenge with its usual key, so a token is ignored if the response reports a challenge or a
failure.
"""

import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from ...core.caller import Secret
from ...core.problems import excerpt
from ...routes import vocabulary

_WRAPPER_KEYS = vocabulary.LOGIN_WRAPPER_KEYS.union(vocabulary.LOGIN_TOKEN_KEYS)


def _any_word(alternatives: str) -> re.Pattern[str]:
    return re.compile(f"(?:^|_)(?:{alternatives})(?:_|$)")


_SECOND_STEP = _any_word(vocabulary.SECOND_STEP_PATTERN)
_REQUIRED = _any_word(vocabulary.STEP_REQUIRED_PATTERN)
_PASSED = _any_word(vocabulary.STEP_PASSED_PATTERN)
_NOT_NEEDED = _any_word(vocabulary.STEP_NOT_NEEDED_PATTERN)
_FAILED = _any_word(vocabulary.LOGIN_FAILED_PATTERN)

JsonObject = dict[str, Any]


class NoTokenError(Exception):
    """The response is not a successful sign-in. The message gives the cause and its remedy, for the log."""


class SecondStepError(NoTokenError):
    """The response asks for more than a password."""


def find_access_token(document: Any, status: int) -> Secret:
    """Returns the access token in a 2xx response. Raises NoTokenError if the sign-in did not succeed."""
    members = _snake_case_members(document)
    objects = list(_token_containers(members))
    if name := _find_second_step(members, objects):
        raise SecondStepError(
            f"{excerpt(name)!r} in its response asks for a second step. For such a login, use SignIn(login_url=...)"
        )
    for container in objects:
        for name, value in container.items():
            if _reports_failure(name, value):
                raise NoTokenError(f"{name!r} in its response does not report a successful sign-in")
    # 202 says that the work is not finished, so only an explicit access token counts.
    names = ("access_token",) if status == HTTPStatus.ACCEPTED else vocabulary.LOGIN_TOKEN_KEYS
    values = (container[name] for name in names for container in objects if name in container)
    # An empty `access_token` means that there is no token, even if the response has another kind.
    token = next((value for value in values if value is None or isinstance(value, str)), None)
    if not token:
        raise NoTokenError(
            f"its response (status {status}) has no token under {', '.join(names)}. "
            "Return JSON with access_token, or for a login that sets a cookie, use SignIn(login_url=...)"
        )
    return Secret(re.sub("(?i)^bearer +", "", token))


def _snake_case(text: str) -> str:
    spaced = re.sub("(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    return "_".join(re.findall("[a-z0-9]+", spaced.lower()))


def _snake_case_members(value: Any) -> JsonObject:
    """Returns an object's members, with their names in snake case. Empty for any other value."""
    return {_snake_case(name): member for name, member in value.items()} if isinstance(value, dict) else {}


def _token_containers(members: JsonObject) -> Iterator[JsonObject]:
    """Yields the objects that may hold the token: this object, and those inside wrappers such as `data`."""
    yield members
    for name, value in members.items():
        if name in _WRAPPER_KEYS and isinstance(value, dict):
            inner = _snake_case_members(value)
            # A `user` object with no token describes the account, not this sign-in.
            if name != "user" or not inner.keys().isdisjoint(vocabulary.LOGIN_TOKEN_KEYS):
                yield from _token_containers(inner)


def _leaves(members: JsonObject, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value that is not an object, named by its path: `mfa_required` for `mfa.required`."""
    for name, value in members.items():
        if isinstance(value, dict):
            yield from _leaves(_snake_case_members(value), f"{prefix}{name}_")
        else:
            yield prefix + name, value


def _find_second_step(members: JsonObject, objects: list[JsonObject]) -> str | None:
    """Returns the name of a member that asks for a second step, if there is one.

    Next to the token, any mention of a second step counts. Elsewhere, the name must say that the step is required.
    """
    for container in objects:
        beside_token = {name: value for name, value in container.items() if _SECOND_STEP.search(name)}
        for name, value in _leaves(beside_token):
            if _is_step_pending(name, value):
                return name
        for name in container.keys() & (vocabulary.LOGIN_STATUS_KEYS | vocabulary.LOGIN_INSTRUCTION_KEYS):
            text = _snake_case(container[name]) if isinstance(container[name], str) else ""
            if _SECOND_STEP.search(text) and not _NOT_NEEDED.search(text):
                return name
    for name, value in _leaves(members):
        if _SECOND_STEP.search(name) and _REQUIRED.search(name) and _is_step_pending(name, value):
            return name
    return None


def _is_step_pending(name: str, value: Any) -> bool:
    """Whether a member about a second step says that the user has yet to take that step."""
    if _PASSED.search(name):
        return value is False
    if isinstance(value, str) and (_NOT_NEEDED.fullmatch(value.lower()) or _PASSED.fullmatch(value.lower())):
        return False
    return bool(value)


def _reports_failure(name: str, value: Any) -> bool:
    if name in ("error", "errors"):
        return bool(value)
    if isinstance(value, bool):
        return name in vocabulary.LOGIN_SUCCESS_KEYS and not value
    if name not in vocabulary.LOGIN_STATUS_KEYS or not isinstance(value, str | int):
        return False
    text = _snake_case(str(value))
    is_unfinished = _REQUIRED.search(text) and not _NOT_NEEDED.search(text)
    return bool(re.fullmatch("[45][0-9][0-9]", text) or _FAILED.search(text) or is_unfinished)
