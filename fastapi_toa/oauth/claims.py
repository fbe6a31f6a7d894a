"""Validates the claims of a token whose signature is already verified, and builds the Caller from them."""

import math
import time
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, TypeGuard

from ..core.caller import Caller
from ..core.problems import Problem
from .config import OAuthConfig

Claims = Mapping[str, Any]

# Lets the issuer's clock run a little ahead of ours. Expiry gets no such allowance.
_CLOCK_SKEW_SECONDS = 60
# These scopes ask who the user is, and grant no access to the API.
OPENID_SCOPES = frozenset({"openid", "profile", "email", "address", "phone"})
_ACCESS_TOKEN_CLAIMS = ("client_id", "cid", "appid", "azpacr")


def invalid_token(cause: str) -> Problem:
    return Problem(401, f"The bearer token {cause}.", code="invalid_token")


def _check_validity(claims: Claims, oauth: OAuthConfig) -> None:
    """Raises a 401 Problem unless the claims are those of a current bearer access token for this resource."""
    if not oauth.is_our_issuer(claims.get("iss")):
        raise invalid_token(f"was not issued by {oauth.issuer_url}")
    if not _has_accepted_audience(claims, oauth):
        raise invalid_token(f"was not issued for {oauth.url}")
    if _is_id_token(claims, oauth):
        raise invalid_token("is an ID token, or does not show that it is an access token")
    if not is_number(claims.get("exp")):
        raise invalid_token("has no expiry")
    if claims["exp"] <= time.time():
        raise invalid_token("has expired")
    not_before = claims.get("nbf", 0)
    if not is_number(not_before) or not_before > time.time() + _CLOCK_SKEW_SECONDS:
        raise invalid_token("is not valid yet")
    if "cnf" in claims:
        raise invalid_token("is bound to a key, and this endpoint checks no proof of possession")


def read_caller(claims: Claims, oauth: OAuthConfig) -> Caller:
    """Returns the Caller for a verified token at one resource. Raises a 401 Problem if a claim is invalid."""
    _check_validity(claims, oauth)
    client_id = _first_string(claims, "client_id", "azp", "cid", "appid")
    subject = _first_string(claims, "sub")
    if subject is None:
        raise invalid_token("names no subject")
    actors = _actors(claims)
    # A user's roles say what the user may do, not what the user granted to this agent.
    uses_roles = oauth.roles_as_scopes and not _has_scope_claim(claims)
    granted = scope_set(claims.get("roles")) if uses_roles else token_scopes(claims)
    # A machine's token is still not a user's after delegation, so check the whole chain.
    is_machine = uses_roles or subject in (client_id, *actors) or _looks_like_machine(subject, claims)
    # A token may name several tenants, and the operator's exchange must know which one this call is for.
    audience = {"aud": oauth.url} if oauth.has_tenants else {}
    return Caller(
        subject=subject,
        client_id=client_id,
        scopes=oauth.with_implied(without_prefix(granted, oauth.scope_prefix)),
        actors=actors,
        unattended=bool(oauth.is_unattended(claims)) if oauth.is_unattended else is_machine,
        claims=MappingProxyType({**claims, **audience}),
    )


def check_chain(caller: Caller, oauth: OAuthConfig) -> None:
    """Raises a 403 Problem if the token passed through too many agents, or its user signed in too long ago."""
    if not caller.actors:
        return
    if len(caller.actors) > oauth.max_chain_depth:
        detail = f"The token passed through {len(caller.actors)} agents; the limit is {oauth.max_chain_depth}."
        raise Problem(403, detail, code="delegation_too_deep")
    # A chain that does not say when it began may be of any age.
    started_at = min(filter(is_number, map(caller.claims.get, ("auth_time", "iat"))), default=0)
    if time.time() - started_at > oauth.max_chain_age.total_seconds():
        detail = f"The delegation is older than {oauth.max_chain_age}. The user must sign in again."
        raise Problem(403, detail, code="delegation_too_old")


def token_scopes(claims: Claims) -> frozenset[str]:
    return scope_set(claims.get("scope") or claims.get("scp"))


def scope_set(scopes: Any) -> frozenset[str]:
    if isinstance(scopes, str):
        return frozenset(scopes.split())
    # A member with a space in it would become two scopes in the token that we sign.
    members = scopes if isinstance(scopes, list) else []
    return frozenset(scope for scope in members if isinstance(scope, str) and scope.split() == [scope])


def without_prefix(scopes: Iterable[str], prefix: str) -> frozenset[str]:
    return frozenset(scope.removeprefix(prefix) or scope for scope in scopes)


def is_number(value: Any) -> TypeGuard[float]:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _has_accepted_audience(claims: Claims, oauth: OAuthConfig) -> bool:
    if claims.get("aud") is None:
        return any(claims.get("client_id") == client for client in oauth.client_ids)
    return oauth.accepts_audience(claims["aud"])


def _is_id_token(claims: Claims, oauth: OAuthConfig) -> bool:
    """Whether this may be an ID token, which has the same issuer and keys, and a client as its audience."""
    # Cognito and Keycloak label their tokens. Keycloak's refresh and logout tokens are rejected here too.
    if claims.get("token_use") == "id" or claims.get("typ") in ("ID", "Refresh", "Offline", "Logout"):
        return True
    if "at_hash" in claims or "c_hash" in claims:
        return True
    # Some issuers copy the nonce into their access tokens.
    if "nonce" in claims and not token_scopes(claims) and claims.get("typ") != "Bearer":
        return True
    # Other issuers do not label ID tokens. So if the audience may be a client, require evidence of an access token.
    return not oauth.is_resource(claims.get("aud")) and not _looks_like_access_token(claims)


def _looks_like_access_token(claims: Claims) -> bool:
    if _has_scope_claim(claims) or not claims.keys().isdisjoint(_ACCESS_TOKEN_CLAIMS):
        return True
    # In an ID token `azp` is absent, or is one of the audiences.
    client, audience = claims.get("azp"), claims.get("aud")
    return client is not None and client not in (audience if isinstance(audience, list) else [audience])


def _has_scope_claim(claims: Claims) -> bool:
    return "scope" in claims or "scp" in claims


def _first_string(claims: Claims, *names: str) -> str | None:
    return next((value for value in map(claims.get, names) if isinstance(value, str) and value), None)


def _actors(claims: Claims) -> tuple[str, ...]:
    actors = []
    actor = claims.get("act")
    while actor is not None:
        name = _first_string(actor, "sub", "client_id") if isinstance(actor, dict) else None
        if name is None:
            raise invalid_token("has an act claim that names no agent")
        actors.append(name)
        actor = actor.get("act")
    return tuple(actors)


def _looks_like_machine(subject: str, claims: Claims) -> bool:
    is_auth0 = subject.endswith("@clients")
    # Keycloak's `preferred_username` comes with the profile scope, which a client need not have.
    is_service_account = str(claims.get("preferred_username")).startswith("service-account-")
    is_keycloak = is_service_account or "clientHost" in claims or "clientAddress" in claims
    # Entra's `idtyp` is optional, but only a user's token has `scp`.
    is_entra = claims.get("idtyp") == "app" or ("oid" in claims and "tid" in claims and not _has_scope_claim(claims))
    return is_auth0 or is_keycloak or is_entra
