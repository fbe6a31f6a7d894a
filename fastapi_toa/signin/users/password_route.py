"""The app's password route: finds the route, builds its request body, and reads its response."""

import logging
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from pydantic_core import from_json

from ...core import jsontext
from ...core.caller import Secret, SecretBytes
from ...core.problems import ConfigurationError, Problem
from ...invoke.request import RawResponse
from ...invoke.response import decompress
from ...routes.registry import Catalog
from ...routes.signature import Place
from ..forms import FORM
from .app_request import MAX_RESPONSE_BYTES
from .errors import AppRefusedError, SecondStepRequiredError
from .login_response import NoTokenError, SecondStepError, find_access_token

logger = logging.getLogger("fastapi_toa")

_FIELD_LABELS = {"email": "Email", "username": "Username or email"}


@dataclass(frozen=True)
class PasswordRoute:
    """The app's password route, and the body that it declares."""

    path: str
    content_type: str
    name_field: str
    needs_grant_type: bool

    @property
    def label(self) -> str:
        return _FIELD_LABELS.get(self.name_field.lower()) or self.name_field.replace("_", " ").capitalize()

    def body(self, name: str, password: str) -> SecretBytes:
        fields = {self.name_field: name, "password": password}
        if self.needs_grant_type:
            fields["grant_type"] = "password"
        return SecretBytes(urlencode(fields).encode() if self.content_type == FORM else jsontext.encode(fields))


def find_password_route(catalog: Catalog, path: str) -> PasswordRoute:
    operation = next((op for op in catalog.operations if (op.method, op.path) == ("POST", path)), None)
    if operation is None or operation.defect:
        cause = operation.defect if operation else "the app has no POST route there"
        raise ConfigurationError(f"SignIn(password_path={path!r}): {cause}. Give the whole path, with any prefix.")
    body, arguments = operation.signature.body, operation.signature.arguments
    string_fields = {
        argument.wire_name for argument in arguments if argument.place is Place.FIELD and "string" in argument.types
    }
    required = {argument.wire_name for argument in arguments if argument.required}
    names = required - {"password", "grant_type"}
    if not names:
        # Some routes give every field a default. Then only a well-known field can be the username.
        names = string_fields & _FIELD_LABELS.keys()
    if not body or "password" not in string_fields or len(names) != 1 or not names <= string_fields:
        raise ConfigurationError(
            f"SignIn(password_path={path!r}): the route must take a form or JSON with a `password` string and one "
            f"other required string, but it requires {sorted(required) or 'nothing'}. "
            "For any other login, use login_url=."
        )
    content_type = FORM if body.encoding == "form" else body.media_type
    return PasswordRoute(path, content_type, names.pop(), "grant_type" in required)


def read_access_token(response: RawResponse, path: str) -> Secret:
    """Returns the token in the password route's response. Raises AppRefusedError if the sign-in failed."""
    try:
        return find_access_token(_take_json(response), response.status)
    except NoTokenError as error:
        logger.warning("%s did not sign the user in: %s", path, str(error))
        error_class = SecondStepRequiredError if isinstance(error, SecondStepError) else AppRefusedError
    # Raised outside the `except` block, so that it does not link to the frames that hold the response's tokens.
    raise error_class("the password route returned no access token")


def _take_json(response: RawResponse) -> Any:
    """Returns the body as JSON, or None. Clears the body, since the response may appear in an error report."""
    try:
        decompress(response, MAX_RESPONSE_BYTES)
        return from_json(response.body)
    except (ValueError, Problem):
        return None
    finally:
        response.body.clear()
