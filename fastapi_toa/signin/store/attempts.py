"""The limit on wrong passwords, by name and by address, on all workers together.

An attempt is counted before its password goes to the app, and taken back if it was right. So attempts that come at
once cannot pass the limit, and one that is refused here counts for nothing.

When the app fails, limits the rate or hangs, the password may be right. But some apps answer only wrong passwords in
that way, so the attempt cannot be free. Such a password counts once, however often it is tried: a user who retries
is not locked out, and a guesser pays for each new guess.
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
from .tables import about, expiry, metadata, texts

WINDOW_SECONDS = 15 * 60
MOST_FOR_NAME = 20
# The rest of a name's attempts are kept for browsers in which it has signed in before, so nobody can lock those out.
MOST_FOR_NAME_FROM_STRANGERS = 15
# The rest are kept for other addresses, so that one stranger does not lock out a new browser either.
MOST_FOR_NAME_AT_ADDRESS = 10
MOST_FOR_ADDRESS = 100
# Names are counted in this many groups, which bounds the table whatever is typed.
NAME_GROUPS = 2**16
# Begins the `address` of a known browser's attempt, which names its person instead.
_KNOWN = "known "
_PATIENCE_SECONDS = 10
_PAUSE_SECONDS = 0.1

# Each is a condition on attempts, and how many may meet it.
AttemptLimits = list[tuple[ColumnElement[bool], int]]

# Where a proxy of the app's own would be.
# Hexadecimal digits. Enough to tell a retry from a new guess, among the few attempts that one name is allowed.
_PASSWORD_DIGITS = 4
_LOCAL_NETWORKS = tuple(
    map(ip_network, ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7"))
)

# `name` is its group and `address` a keyed hash, so the store tells neither. `is_wrong` is false until the app answers.
# `id` is random, except that an attempt with no verdict gets a keyed hash of its name and password.
attempts = Table(
    "toa_attempts",
    metadata,
    Column("id", Text, primary_key=True),
    *texts("name", "address", index=True),
    Column("is_wrong", Boolean, nullable=False),
    expiry(),
)


class LimitError(Exception):
    """No password may be tried for so many `seconds`."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds


class Attempts:
    """Counts the passwords that are tried. A name is one resource's, and an address counts at all of them."""

    def __init__(self, store: Store, keys: SecretKeys) -> None:
        self._store = store
        self._keys = keys.derive("password attempts")

    @asynccontextmanager
    async def counting(self, name: str, password: str, address: str, *, known_as: str | None) -> AsyncIterator[None]:
        """Wraps one attempt. Raises LimitError if none may be made.

        If the block raises a Problem, the attempt has no verdict. Any other exception means a wrong password.
        `known_as` stands for the person as whom this name has signed in with this browser before, if it has.
        """
        groups = [f"{int(each, 16) % NAME_GROUPS:x}" for each in self._keyed(f"{self._store.resource} {_folded(name)}")]
        addresses = [_KNOWN + each for each in self._keyed(known_as)] if known_as else self._keyed(address)
        for_name, at_address = attempts.c.name.in_(groups), attempts.c.address.in_(addresses)
        # Else someone could lock a person out by signing up with a name that is spelled almost like theirs.
        limits: AttemptLimits = [(for_name & (at_address | ~attempts.c.address.startswith(_KNOWN)), MOST_FOR_NAME)]
        if not known_as:
            limits = [
                (for_name, MOST_FOR_NAME_FROM_STRANGERS),
                (for_name & at_address, MOST_FOR_NAME_AT_ADDRESS),
                (at_address, MOST_FOR_ADDRESS),
            ]
        row = {"id": secrets.token_hex(16), "name": groups[0], "address": addresses[0]}
        this = attempts.c.id == row["id"]
        # Never used to admit an attempt, or a guesser at the limit could test for a password that the user has typed.
        password_ids = self._password_ids(name, password)
        same_password = attempts.c.id.in_(password_ids)

        def count(connection: Connection) -> bool:
            _lock(connection)
            if _seconds_to_wait(connection, limits):
                return False
            now = time.time()
            connection.execute(delete(attempts).where(for_name, attempts.c.expires_at <= now))
            connection.execute(insert(attempts).values(**row, is_wrong=False, expires_at=now + WINDOW_SECONDS))
            return True

        def mark_wrong(connection: Connection) -> None:
            connection.execute(update(attempts).where(this).values(is_wrong=True))

        def count_once(connection: Connection) -> None:
            _lock(connection)
            connection.execute(delete(attempts).where(same_password))
            connection.execute(update(attempts).where(this).values(id=password_ids[0], is_wrong=True))

        def take_back(connection: Connection) -> None:
            _lock(connection)
            connection.execute(delete(attempts).where(this | same_password))
            if not known_as:
                # The mistakes before it still count for the name, but not for an address that many people may share.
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
        await self._store.database.run(take_back)

    async def _admit(self, limits: AttemptLimits, count: Callable[[Connection], bool]) -> None:
        """Counts an attempt, or raises. It waits for those that are with the app, since they may turn out right."""
        database, deadline = self._store.database, time.monotonic() + _PATIENCE_SECONDS
        wrong: AttemptLimits = [(counted & attempts.c.is_wrong, most) for counted, most in limits]
        while True:
            # Read first, so that a flood of refused attempts takes no lock.
            seconds = await database.read(partial(_seconds_to_wait, limits=limits))
            if not seconds and await database.run(count):
                return
            certain = await database.read(partial(_seconds_to_wait, limits=wrong))
            if certain:
                raise LimitError(math.ceil(max(seconds, certain)))
            if time.monotonic() > deadline:
                raise Problem(429, "Earlier attempts to sign in are still being checked. Try again shortly.")
            await asyncio.sleep(_PAUSE_SECONDS)

    def _password_ids(self, name: str, password: str) -> list[str]:
        """An attempt's id under each key. It has too few bits of the password to test a guess against."""
        of_name = self._keyed(json.dumps([self._store.resource, name]))
        of_password = self._keyed(Secret(json.dumps([self._store.resource, name, password])))
        return [start + end[:_PASSWORD_DIGITS] for start, end in zip(of_name, of_password, strict=True)]

    def _keyed(self, text: str) -> list[str]:
        """Its hash under each key, the newest first."""
        return [hmac.digest(key, text.encode(), "sha256")[:16].hex() for key in self._keys]


def address_of(outer: OuterRequest) -> str:
    """Where a request comes from. All of an IPv6 /64 is one address, since one subscriber has it.

    Behind a local proxy that the server was not told to trust, this is the address that the proxy added to
    `X-Forwarded-For`. Else every customer would share the proxy's, and one stranger could use up its attempts.
    """
    peer = (outer.scope.get("client") or ("",))[0]
    address = _parsed(peer)
    if not peer or (address and any(address in network for network in _LOCAL_NETWORKS)):
        address = _parsed(outer.header(b"x-forwarded-for").rpartition(",")[2].strip()) or address
    if isinstance(address, IPv6Address):
        return address.packed[:8].hex()
    return str(address or peer)


def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _folded(name: str) -> str:
    """Only a name's letters and digits, without case or accents: an app or its database may ignore all the rest."""
    plain = unicodedata.normalize("NFKD", name).upper().casefold()
    return "".join(filter(str.isalnum, plain))


def _lock(connection: Connection) -> None:
    """Lets no other transaction count an attempt until this one ends."""
    connection.execute(update(about).values(revocations=about.c.revocations))


def _seconds_to_wait(connection: Connection, limits: AttemptLimits) -> float:
    """How long it is until there is room under each limit. 0 if there is now."""
    now, ends = time.time(), attempts.c.expires_at
    newest_first = select(ends).where(ends > now).order_by(ends.desc()).limit(1)
    deciding = (newest_first.where(counted).offset(most - 1) for counted, most in limits)
    return max(float(connection.execute(query).scalar() or now) for query in deciding) - now
