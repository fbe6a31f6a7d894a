"""`OAuthClient`, a client that the app declares in its settings."""

from collections.abc import Iterable

from ..core.caller import Secret
from ..core.names import as_names
from ..core.problems import ConfigurationError
from .addresses import MAX_URL_LENGTH, is_valid_redirect_uri
from .client_ids import is_declared_id
from .forms import display_text

_MIN_SECRET_LENGTH = 32


class OAuthClient:
    """A client that you set up beforehand, for a host that asks for a client id and secret. Give it to `SignIn`.

    Args:
        id: The client id that you give the host.
        name: The name that the pages show, as verified.
        redirect_uris: The host's callback URLs.
        secret: The client secret that you give the host, of 32 characters or more. To rotate it, give a list of
            secrets, which all work. Without a secret, the client is public.
        pkce: Whether the client must use PKCE. `False` needs a secret.
    """

    def __init__(
        self,
        *,
        id: str,
        name: str,
        redirect_uris: Iterable[str],
        secret: str | Iterable[str] | None = None,
        pkce: bool = True,
    ) -> None:
        # Replace the argument before anything can raise, since an error report shows this frame's variables.
        secret = None if secret is None else _hidden(secret)
        self.id = id
        self.name = display_text(name)
        self.redirect_uris = as_names(redirect_uris) if isinstance(redirect_uris, Iterable) else ()
        self.secrets = secret or ()
        self.pkce = pkce
        if not self.name:
            raise ConfigurationError("OAuthClient(name=...) takes a non-empty string, which the consent page shows.")
        if not isinstance(id, str) or not is_declared_id(id):
            raise self._error(
                "id takes 1 to 128 letters, digits and '._~-', such as 'copilot'. "
                "Ids of 32 or 64 hexadecimal digits are reserved for clients that register themselves."
            )
        if not self.redirect_uris or not all(map(is_valid_redirect_uri, self.redirect_uris)):
            raise self._error(
                f"redirect_uris takes one or more URLs of up to {MAX_URL_LENGTH} characters. "
                "Each is https, loopback or a private scheme, and has no fragment or user name."
            )
        if secret is not None and not (secret and all(map(_is_valid_secret, secret))):
            raise self._error(
                f"secret takes a string of {_MIN_SECRET_LENGTH} or more printable ASCII characters, with no space or "
                "newline at either end, or a list of such strings. "
                'Make a secret with: python -c "import secrets; print(secrets.token_urlsafe(32))"'
            )
        if not isinstance(pkce, bool):
            raise self._error("pkce takes True or False.")
        if not pkce and not secret:
            raise self._error("pkce=False needs a secret. Otherwise anyone who saw a code could redeem it.")

    def __repr__(self) -> str:
        return f"OAuthClient(id={self.id!r}, name={self.name!r})"

    def _error(self, message: str) -> ConfigurationError:
        # The message leaves out the client's id. If a developer swapped the id and the secret, it would log the secret.
        return ConfigurationError(f"The OAuthClient named {self.name!r}: {message}")


def _hidden(secret: object) -> tuple[Secret, ...]:
    """Wraps each secret. A value that is not a string becomes an empty secret, which is then refused."""
    values = as_names(secret) if isinstance(secret, Iterable) else ()
    return tuple(Secret(value if isinstance(value, str) else "") for value in values)


def _is_valid_secret(secret: str) -> bool:
    # RFC 6749, appendix A.2, allows only these characters.
    is_printable = secret.isascii() and secret.isprintable()
    return len(secret) >= _MIN_SECRET_LENGTH and is_printable and secret == secret.strip()
