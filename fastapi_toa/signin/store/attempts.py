"""Limits wrong passwords by username and by IP address, across all workers.

An attempt is counted before its password goes to the app, and is removed if the password was right. So concurrent
attempts cannot exceed the limit. An attempt that the limit rejects is not counted.

If the app fails, rate-limits or hangs, the password may be right. But some apps respond that way only to wrong
passwords, so the attempt must still count. Such a password counts once, however often it is tried: a user who retries
is not locked out, and an attacker pays for each new guess.
"""

import asyncio
import hmac
import json
import math
import secrets
import time
import unicodedata
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sqlalchemy import Boolean, Column, ColumnElement, Connection, Table, Text, delete, insert, select, update

from ...core.caller import Secret
from ...core.problems import Problem
from ...core.sealing import SecretKeys
from ...http.request import OuterRequest
from .grants import Store
from .tables import expiry, lock_store, metadata, texts

WINDOW_SECONDS = 15 * 60
MAX_PER_NAME = 20
# A name's remaining attempts are reserved for browsers where it has signed in, so nobody can lock those out.
MAX_PER_NAME_FROM_NEW_BROWSERS = 15
# The remaining attempts are reserved for other addresses, so that one attacker cannot lock out a new browser.
MAX_PER_NAME_AND_ADDRESS = 10
MAX_PER_ADDRESS = 100
# Names are hashed into this many groups, which bounds the size of the table.
NAME_GROUPS = 2**16
# For a known browser, the `address` column holds this prefix and a hash of the user, instead of an IP address.
_KNOWN_BROWSER_PREFIX = "known "
_PENDING_TIMEOUT = 10
_POLL_INTERVAL = 0.1

# Each limit is a condition on attempts, and the maximum number of attempts that may match it.
AttemptLimits = list[tuple[ColumnElement[bool], int]]

# Hexadecimal digits. Enough to tell a retry from a new guess, among the few attempts that one name is allowed.
_PASSWORD_HASH_DIGITS = 4
# The networks where the app's own proxy would be.
_LOCAL_NETWORKS = tuple(
    map(ip_network, ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7"))
)

# `name` is the name's group and `address` is a keyed hash, so the table reveals neither.
# `is_wrong` is false until the app responds.
# `id` is random, unless the app failed to check the password. Then `id` is a keyed hash of the name and password.
attempts = Table(
    "toa_attempts",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("name", "address", index=True),
    Column("is_wrong", Boolean, nullable=False),
    expiry(),
)


class TooManyAttemptsError(Exception):
    """The limit is reached. No password may be tried for `seconds`."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds


class Attempts:
    """Counts password attempts. Names are counted for each resource, and addresses across all resources."""

    def __init__(self, store: Store, keys: SecretKeys) -> None:
        self._store = store
        self._keys = keys.derive("password attempts")

    @asynccontextmanager
    async def counting(self, name: str, password: str, address: str, *, known_as: str | None) -> AsyncIterator[None]:
        """Counts the attempt that the block makes. Raises TooManyAttemptsError if the limit is reached.

        If the block raises a Problem, the app could not check the password. Any other exception means a wrong password.
        `known_as` identifies the user, if this name has signed in with this browser before.
        """
        name_hashes = self._hashes(f"{self._store.resource} {_normalize_name(name)}")
        groups = [f"{int(digest, 16) % NAME_GROUPS:x}" for digest in name_hashes]
        if known_as:
            addresses = [_KNOWN_BROWSER_PREFIX + digest for digest in self._hashes(known_as)]
        else:
            addresses = self._hashes(address)
        for_name, at_address = attempts.c.name.in_(groups), attempts.c.address.in_(addresses)
        limits: AttemptLimits
        if known_as:
            # Ignore other users' known browsers, or someone could lock a user out by signing up with a similar name.
            from_new_browser = ~attempts.c.address.startswith(_KNOWN_BROWSER_PREFIX)
            limits = [(for_name & (at_address | from_new_browser), MAX_PER_NAME)]
        else:
            limits = [
                (for_name, MAX_PER_NAME_FROM_NEW_BROWSERS),
                (for_name & at_address, MAX_PER_NAME_AND_ADDRESS),
                (at_address, MAX_PER_ADDRESS),
            ]
        row = {"id": secrets.token_hex(16), "name": groups[0], "address": addresses[0]}
        this_attempt = attempts.c.id == row["id"]
        # Never used to admit an attempt, or an attacker at the limit could test for a password that the user has typed.
        password_ids = self._password_ids(name, password)
        same_password = attempts.c.id.in_(password_ids)

        def count(connection: Connection) -> bool:
            lock_store(connection)
            if _seconds_to_wait(connection, limits):
                return False
            now = time.time()
            connection.execute(delete(attempts).where(for_name, attempts.c.expires_at <= now))
            connection.execute(insert(attempts).values(**row, is_wrong=False, expires_at=now + WINDOW_SECONDS))
            return True

        def mark_wrong(connection: Connection) -> None:
            connection.execute(update(attempts).where(this_attempt).values(is_wrong=True))

        def count_once(connection: Connection) -> None:
            lock_store(connection)
            connection.execute(delete(attempts).where(same_password))
            connection.execute(update(attempts).where(this_attempt).values(id=password_ids[0], is_wrong=True))

        def remove_attempt(connection: Connection) -> None:
            lock_store(connection)
            connection.execute(delete(attempts).where(this_attempt | same_password))
            if not known_as:
                # Earlier mistakes still count for the name, but not for the address, which many users may share.
                connection.execute(update(attempts).where(for_name, at_address, attempts.c.is_wrong).values(address=""))

        await self._admit(limits, count)
        try:
            yield
        except Problem:
            await self._store.database.run(count_once)
            raise
        except Exception:
            await self._store.database.run(mark_wrong)
            raise
        await self._store.database.run(remove_attempt)

    async def _admit(self, limits: AttemptLimits, count: Callable[[Connection], bool]) -> None:
        """Counts an attempt, or raises. Waits for attempts that the app is still checking, since they may be right."""
        database, deadline = self._store.database, time.monotonic() + _PENDING_TIMEOUT
        wrong_only_limits: AttemptLimits = [(condition & attempts.c.is_wrong, maximum) for condition, maximum in limits]
        while True:
            # Read first, so that a flood of refused attempts takes no lock.
            seconds = await database.read(partial(_seconds_to_wait, limits=limits))
            if not seconds and await database.run(count):
                return
            lockout_seconds = await database.read(partial(_seconds_to_wait, limits=wrong_only_limits))
            if lockout_seconds:
                raise TooManyAttemptsError(math.ceil(max(seconds, lockout_seconds)))
            if time.monotonic() > deadline:
                raise Problem(429, "Earlier attempts to sign in are still being checked. Try again shortly.")
            await asyncio.sleep(_POLL_INTERVAL)

    def _password_ids(self, name: str, password: str) -> list[str]:
        """Returns an attempt's id under each key. An id has too few bits of the password to test a guess against."""
        name_hashes = self._hashes(json.dumps([self._store.resource, name]))
        password_hashes = self._hashes(Secret(json.dumps([self._store.resource, name, password])))
        return [
            name_hash + password_hash[:_PASSWORD_HASH_DIGITS]
            for name_hash, password_hash in zip(name_hashes, password_hashes, strict=True)
        ]

    def _hashes(self, text: str) -> list[str]:
        """Returns the text's HMAC under each key, newest key first."""
        return [hmac.digest(key, text.encode(), "sha256")[:16].hex() for key in self._keys]


def client_ip(outer: OuterRequest) -> str:
    """Returns the IP address that a request comes from. An IPv6 /64 is one address, since one subscriber has it.

    Behind a local proxy that the server was not told to trust, this is the address that the proxy added to
    `X-Forwarded-For`. Otherwise all users would share the proxy's address, and one attacker could use up its attempts.
    """
    peer = (outer.scope.get("client") or ("",))[0]
    address = _parse_ip(peer)
    if not peer or (address and any(address in network for network in _LOCAL_NETWORKS)):
        address = _parse_ip(outer.header(b"x-forwarded-for").rpartition(",")[2].strip()) or address
    if isinstance(address, IPv6Address):
        return address.packed[:8].hex()
    return str(address or peer)


def _parse_ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _normalize_name(name: str) -> str:
    """Keeps only a name's letters and digits, without case or accents. An app may ignore everything else."""
    plain = unicodedata.normalize("NFKD", name).upper().casefold()
    return "".join(filter(str.isalnum, plain))


def _seconds_to_wait(connection: Connection, limits: AttemptLimits) -> float:
    """Returns the seconds until every limit allows another attempt, or 0 if they all do now."""
    now, expires_at = time.time(), attempts.c.expires_at
    newest_first = select(expires_at).where(expires_at > now).order_by(expires_at.desc()).limit(1)
    queries = (newest_first.where(condition).offset(maximum - 1) for condition, maximum in limits)
    return max(float(connection.execute(query).scalar() or now) for query in queries) - now
