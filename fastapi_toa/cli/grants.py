"""`fastapi-toa grants`: lists and revokes the grants in sign-in's store, and shows what agents changed."""

import json
from argparse import Namespace
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from ..assembly import Assembly
from ..core.problems import Problem
from ..signin.settings import SignIn
from .console import UsageError, format_table, printable

_GRANT_COLUMNS = ("subject", "client_name", "client_id", "scopes", "created_at", "last_used_at", "ends_at")
_ACTIVITY_COLUMNS = ("at", "subject", "client_name", "tool", "method", "path", "fields", "outcome")


async def run(assembly: Assembly, options: Namespace) -> str:
    _check_options(options)
    oauth = assembly.settings.oauth
    if not (assembly.sign_in and oauth and isinstance(oauth.issuer, SignIn)):
        raise UsageError(f"{options.app} has no grants, because its include_toa has no OAuth(issuer=SignIn(...)).")
    if options.resource is None and oauth.has_multiple_resources:
        raise UsageError(f"The app has tenants. Pass --resource with one tenant's URL: {', '.join(oauth.urls)}.")
    if options.resource is not None and not oauth.find_resource_url(options.resource):
        raise UsageError(f"--resource must be the URL of a single tenant of {', '.join(oauth.urls)}.")
    database = assembly.sign_in.database
    if database.is_in_memory:
        raise UsageError("SignIn's store is in the server's memory, where this command cannot reach it.")
    if file := missing_store_file(assembly):
        # An empty store would be created there, and we would report that nobody has a grant.
        raise UsageError(f"There is no store at {file.absolute()}. Run in the server's folder, with its settings.")
    try:
        return await _run_action(oauth.issuer, options)
    except Problem as problem:
        raise UsageError(f"SignIn's store failed, so the command may not have taken effect: {problem}") from None
    finally:
        await database.close()


def missing_store_file(assembly: Assembly) -> Path | None:
    """Returns the path of sign-in's SQLite file if that file does not exist yet."""
    assert assembly.sign_in
    url = assembly.sign_in.database.url
    if url.get_backend_name() != "sqlite" or url.query.get("uri"):
        return None
    file = Path(str(url.database))
    return None if file.exists() else file


def _check_options(options: Namespace) -> None:
    """Refuses options that would be ignored, because ignoring one could revoke more grants than intended."""
    if options.revoke is not None and options.subject is not None:
        raise UsageError("--revoke already names the user. Remove --subject.")
    if options.client is not None and (options.revoke is None or not options.client):
        raise UsageError("--client takes a client ID, and can only be used with --revoke.")
    if options.limit is not None and not (options.activity and options.limit > 0):
        raise UsageError("--limit takes a number above zero, and can only be used with --activity.")


async def _run_action(sign_in: SignIn, options: Namespace) -> str:
    if options.revoke is not None:
        count = await sign_in.revoke(options.revoke, options.client, resource=options.resource)
        text = f"Revoked {count} grant{'' if count == 1 else 's'} of {printable(options.revoke)}."
        return json.dumps({"revoked": count}) if options.json else text
    columns: tuple[str, ...]
    if options.activity:
        entries = await sign_in.activity(options.subject, options.limit or 100, resource=options.resource)
        rows = [asdict(entry) for entry in entries]
        columns, empty_message = _ACTIVITY_COLUMNS, "No writes have been logged."
    else:
        grants = await sign_in.grants(options.subject, resource=options.resource)
        rows = [asdict(grant) for grant in grants]
        columns, empty_message = _GRANT_COLUMNS, "There are no active grants."
    if options.json:
        return json.dumps(rows, indent=2, default=_as_json)
    cells = [{name.upper().replace("_", " "): _format_cell(row[name]) for name in columns} for row in rows]
    return format_table(cells) if rows else empty_message


def _as_json(value: datetime | frozenset[str]) -> str | list[str]:
    return value.isoformat() if isinstance(value, datetime) else sorted(value)


def _format_cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S %Z}"
    if isinstance(value, frozenset | tuple):
        value = ",".join(sorted(value))
    return value or "-"
