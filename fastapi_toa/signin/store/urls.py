"""Turns the URL in `SignIn(store=...)` into the arguments that its driver takes. Nothing here connects.

An error never quotes the URL, which may contain a password.
"""

import re
import ssl
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlencode

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ...core.problems import ConfigurationError

CONNECT_TIMEOUT = 5
# After this many seconds, PostgreSQL ends a statement or an idle transaction, and releases its locks.
SERVER_TIMEOUT = 8

_POSTGRES_DRIVERS = ("psycopg", "psycopg2", "asyncpg", "pg8000")
# Transactions run in the store's own threads, so these async drivers are replaced with their sync forms.
_SYNC_DRIVERS = {"aiosqlite": "pysqlite", "psycopg_async": "psycopg"}
# These tune prepared statements, which the store never keeps. `pgbouncer` is Prisma's, and appears in Supabase's URLs.
_STATEMENT_CACHE_PARAMETER = re.compile(
    r"pgbouncer|prepare_threshold|(prepared_)?statement_cache_size|max_cache\w+_statement_\w+"
)
# `-c name=value` or `--name=value`, in libpq's `options` parameter.
_SERVER_SETTING = re.compile(r"(?:^|\s)(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)")

# From the weakest to the strictest.
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")

# asyncpg sends any parameter that it does not know to the server, as a setting. So the store accepts only the
# parameters in these four tables, and refuses the rest at start-up.
_ASYNCPG_KEYWORDS = {"host", "port", "user", "password", "database"}
# Not `service`: asyncpg ignores a service that is missing, and any parameter in it that asyncpg does not know.
_ASYNCPG_DSN_PARAMETERS = {
    "application_name",
    "gsslib",
    "krbsrvname",
    "options",
    "passfile",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "sslcert",
    "sslcrl",
    "sslkey",
    "sslmode",
    "sslnegotiation",
    "sslpassword",
    "sslrootcert",
    "target_session_attrs",
}
# These protect nothing, so they are left out. The store's own deadlines do the work of the TCP settings.
_ASYNCPG_IGNORED_PARAMETERS = {
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "max_protocol_version",
    "sslcompression",
    "tcp_user_timeout",
}
# asyncpg lacks these parameters, but its fixed behaviour satisfies these values.
_ASYNCPG_SATISFIED_VALUES = {
    "channel_binding": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "gssencmode": ("disable", "prefer"),
    "min_protocol_version": ("3.0",),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
}


@dataclass(frozen=True, repr=False)
class DatabaseConfig:
    """The arguments for SQLAlchemy's engine, and the PostgreSQL settings to apply in each transaction."""

    url: URL
    connect_args: dict[str, Any]
    server_settings: dict[str, str] = field(default_factory=dict)

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def is_in_memory(self) -> bool:
        has_no_file = self.url.database in (None, "", ":memory:", "file::memory:")
        return self.is_sqlite and (has_no_file or self.url.query.get("mode") == "memory")

    @property
    def schema(self) -> str | None:
        """The PostgreSQL schema in which the URL's `search_path` puts new tables."""
        first = self.server_settings.get("search_path", "").partition(",")[0].strip()
        name = first[1:-1] if first.startswith('"') else first.lower()
        return None if name in ("", "$user") else name


def parse_url(store: str | URL) -> DatabaseConfig:
    """Raises ConfigurationError for a URL that cannot work."""
    try:
        url = make_url(store)
        backend, _, driver = url.drivername.partition("+")
        driver = _SYNC_DRIVERS.get(driver, driver)
        if backend == "sqlite":
            config = DatabaseConfig(url.set(drivername=f"sqlite+{driver or 'pysqlite'}"), {"check_same_thread": False})
        elif backend in ("postgresql", "postgres"):
            driver = driver or next(filter(find_spec, _POSTGRES_DRIVERS), _POSTGRES_DRIVERS[0])
            config = _postgres_config(url.set(drivername=f"postgresql+{driver}"))
        else:
            raise ValueError
        config.url.get_dialect().import_dbapi()
    except (ArgumentError, ValueError):
        raise ConfigurationError(
            "SignIn's store= takes a SQLAlchemy URL of SQLite or PostgreSQL, like 'sqlite:///signin.db'."
        ) from None
    except ImportError as error:
        raise ConfigurationError(f"SignIn's store needs a driver that is not installed: {error}.") from None
    return config


def _postgres_config(url: URL) -> DatabaseConfig:
    """Accepts libpq's parameters, and asyncpg's names for them, with either driver."""
    # As in libpq, the last of a repeated parameter counts.
    query = {
        name: values[-1]
        for name, values in url.normalized_query.items()
        if not _STATEMENT_CACHE_PARAMETER.fullmatch(name)
    }
    _move_ssl_to_sslmode(query)
    connect_timeout = _pop_timeouts(query)
    server_settings = _pop_server_settings(query)

    driver = url.get_driver_name()
    connect_args: dict[str, Any]
    if driver == "asyncpg":
        query, connect_args = _split_for_asyncpg(query)
        connect_args["timeout"] = connect_timeout
    elif driver == "pg8000":
        connect_args = {"timeout": SERVER_TIMEOUT}
    else:
        connect_args = {"connect_timeout": max(1, round(connect_timeout))}
        if driver == "psycopg":
            connect_args["prepare_threshold"] = None

    # SQLAlchemy reads a repeated `host` as a list of servers.
    servers = {name: url.query[name] for name in ("host", "port") if name in url.query}
    return DatabaseConfig(url.set(query=query | servers), connect_args, server_settings)


def _move_ssl_to_sslmode(query: dict[str, str]) -> None:
    """Replaces asyncpg's `ssl` with libpq's `sslmode`. If the URL has both, the stricter mode counts."""
    modes = []
    for name in ("ssl", "sslmode"):
        if value := query.pop(name, "").lower().replace("_", "-"):
            mode = {"true": "require", "false": "disable"}.get(value, value)
            if mode not in _SSL_MODES:
                raise ConfigurationError(f"In the URL of SignIn's store, {name}= takes one of {', '.join(_SSL_MODES)}.")
            modes.append(mode)
    if modes:
        query["sslmode"] = max(modes, key=_SSL_MODES.index)


def _pop_timeouts(query: dict[str, str]) -> float:
    """Removes the timeouts from the query, and returns the timeout for connecting."""
    query.pop("command_timeout", None)
    seconds = float(query.pop("connect_timeout", query.pop("timeout", 0)))
    # With a longer timeout, threads would still wait for an unresponsive host after the database is back.
    return min(seconds, SERVER_TIMEOUT) if seconds > 0 else CONNECT_TIMEOUT


def _pop_server_settings(query: dict[str, str]) -> dict[str, str]:
    """Removes the settings from `options`, which PgBouncer refuses, and returns them with the store's defaults."""
    options = query.pop("options", "")
    settings = dict.fromkeys(("statement_timeout", "idle_in_transaction_session_timeout"), f"{SERVER_TIMEOUT}s")
    for name, escaped_value in _SERVER_SETTING.findall(options):
        settings[name.replace("-", "_")] = re.sub(r"\\(.)", r"\1", escaped_value)
    # Anything else is meant for a proxy, such as Neon's `endpoint=`.
    if remainder := _SERVER_SETTING.sub("", options).strip():
        query["options"] = remainder
    return settings


def _split_for_asyncpg(query: dict[str, str]) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the parameters that stay in SQLAlchemy's URL, and the arguments for `asyncpg.connect`."""
    keywords, in_dsn = {}, {}
    for name, value in query.items():
        if name in _ASYNCPG_KEYWORDS:
            keywords[name] = value
        elif name == "dbname":
            keywords["database"] = value
        elif name in _ASYNCPG_DSN_PARAMETERS:
            in_dsn[name] = value
        elif name not in _ASYNCPG_IGNORED_PARAMETERS and value not in _ASYNCPG_SATISFIED_VALUES.get(name, ()):
            raise _unsupported_by_asyncpg(name)
    if in_dsn.get("sslrootcert") == "system":
        in_dsn |= _system_certificates(in_dsn.get("sslmode", "verify-full"))
    return keywords, {
        # asyncpg reads libpq's parameters only from a DSN, and SQLAlchemy would pass them as keywords.
        "dsn": "postgresql://?" + urlencode(in_dsn),
        "statement_cache_size": 0,
        "prepared_statement_cache_size": 0,
        # An unnamed statement leaves nothing behind in a pooler's connection.
        "prepared_statement_name_func": lambda: "",
    }


def _system_certificates(sslmode: str) -> dict[str, str]:
    """Spells out libpq's `sslrootcert=system` for asyncpg, which would look for a file called "system"."""
    if sslmode != "verify-full":
        # Anyone can get a certificate from a public authority, so only the host name identifies the server.
        raise ConfigurationError("In the URL of SignIn's store, sslrootcert=system needs sslmode=verify-full.")
    bundle = ssl.get_default_verify_paths().cafile
    if bundle is None:
        raise ConfigurationError(
            "The URL of SignIn's store has sslrootcert=system, but Python finds no file of trusted certificates. "
            "Give that file's path as sslrootcert=, or set SSL_CERT_FILE."
        )
    return {"sslmode": sslmode, "sslrootcert": bundle}


def _unsupported_by_asyncpg(name: str) -> ConfigurationError:
    if name in _ASYNCPG_SATISFIED_VALUES:
        alternative = f"set {name} to {' or '.join(_ASYNCPG_SATISFIED_VALUES[name])}"
    elif name == "hostaddr":
        alternative = "give the address as the URL's host"
    elif name == "service":
        alternative = "write the service's parameters in the URL"
    else:
        alternative = f"remove it. If it is a server setting, write it as options=-c{name}%3Dvalue"
    return ConfigurationError(
        f"The URL of SignIn's store has {name}=, which asyncpg cannot honour. "
        f"Install psycopg and start the URL with postgresql+psycopg://, or {alternative}."
    )
