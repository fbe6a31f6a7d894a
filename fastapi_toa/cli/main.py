"""Parses the command line and runs one command."""

import argparse
import asyncio
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..assembly import Assembly
from ..core.problems import ConfigurationError, Header
from ..rpc.generators import document_for_generators
from ..rpc.openrpc import document
from . import check, grants, inspect
from .console import UsageError
from .loading import load, run_lifespan
from .report import MAX_SHOWN

_EPILOG = "Exit codes: 0 success; 1 a mistake in set-up, or a warning under --strict; 2 the command could not run."


def main(argv: Sequence[str] | None = None) -> int:
    options = _build_parser().parse_args(argv)
    code = 2
    try:
        # Anything that the app prints must not end up in the command's output.
        with redirect_stdout(sys.stderr), _no_logged_warnings():
            text, code = asyncio.run(_run(options))
        if getattr(options, "output", None):
            options.output.write_text(text + "\n", encoding="utf-8")
        else:
            print(text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` closed the pipe. Without this, Python reports the error again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ConfigurationError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return code


@contextmanager
def _no_logged_warnings() -> Iterator[None]:
    """Silences logged warnings, because the commands print the registry's warnings themselves."""
    logger = logging.getLogger("fastapi_toa")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


async def _run(options: argparse.Namespace) -> tuple[str, int]:
    is_search = options.command == "inspect" and options.search is not None
    assembly, is_preview = load(options.app, options.app_dir, previews_search=is_search)
    if is_preview and options.command != "grants":
        shown = "a model would find if every route were searchable" if is_search else "the defaults would serve"
        print(f"note: {options.app} has not called include_toa. This is what {shown}.")
    as_caller = options.command == "inspect" and (options.header or options.anonymous)
    async with AsyncExitStack() as stack:
        state = await stack.enter_async_context(run_lifespan(assembly.app)) if options.lifespan or as_caller else {}
        if options.command == "openrpc":
            return _openrpc(assembly, options), 0
        if options.command == "grants":
            return await grants.run(assembly, options), 0
        if options.command == "check":
            return await _check(assembly, options)
        return await _inspect(assembly, options, state), 0


def _openrpc(assembly: Assembly, options: argparse.Namespace) -> str:
    if options.for_generators:
        # Keep it compact: only programs read this document, and each generated client contains a copy.
        return json.dumps(document_for_generators(assembly.app, assembly.registry.current()), separators=(",", ":"))
    return _json(document(assembly.app, assembly.registry.current().procedures.values()))


async def _check(assembly: Assembly, options: argparse.Namespace) -> tuple[str, int]:
    report = await check.run(assembly, options.max_list_bytes, options.ignore)
    text = _json(report.document()) if options.json else report.text(None if options.all else MAX_SHOWN)
    return text, int(report.fails(strict=options.strict))


async def _inspect(assembly: Assembly, options: argparse.Namespace, state: dict[str, Any]) -> str:
    tool_list = await inspect.full_tool_list(assembly)
    request = inspect.build_request(assembly, options.header, state)
    access = await inspect.read_access(assembly, request) if options.header or options.anonymous else None
    if options.search is not None:
        allowed = access.allowed if access else assembly.registry.current().served
        found = await inspect.search(assembly, request, allowed, options.search, options.limit)
        return _json(found) if options.json else inspect.search_table(found)
    rows = inspect.rows(assembly, tool_list, access)
    return _json(rows) if options.json else inspect.table(rows, tool_list)


def _json(value: object) -> str:
    return json.dumps(value, indent=2)


def _parse_header(text: str) -> Header:
    name, colon, value = text.partition(":")
    if not colon or not name.strip():
        raise argparse.ArgumentTypeError("write a header as 'Name: value'")
    return name.strip().lower().encode(), value.strip().encode()


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastapi-toa",
        description="See and check what a FastAPI app serves over RPC and MCP, and to whom.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=version("fastapi-toa"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, epilog=_EPILOG)
        sub.add_argument("app", metavar="MODULE:APP", help="the app, named as for uvicorn: main:app")
        sub.add_argument("--app-dir", default=".", metavar="DIR", help="where to look for MODULE (default: .)")
        sub.add_argument("--lifespan", action="store_true", help="start the app first, if it adds routes at start-up")
        return sub

    _add_inspect_options(command("inspect", "Show each route with its procedure, tool, effect, scopes and guards."))
    _add_check_options(
        command("check", "Fail on mistakes in set-up, and warn of tools that are risky or hard for a model.")
    )
    _add_grants_options(
        command("grants", "List or revoke the grants that users gave to agents, or show what agents changed.")
    )
    _add_openrpc_options(command("openrpc", "Write the OpenRPC document of every procedure, in a stable order."))
    return parser


def _add_inspect_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in a stable order, to diff")
    parser.add_argument(
        "-H",
        "--header",
        type=_parse_header,
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="show what a caller with this header may call; starts the app and runs its guards; may be repeated",
    )
    parser.add_argument("--anonymous", action="store_true", help="like --header, for a caller with no credential")
    parser.add_argument("--search", metavar="WORDS", help="show what a model would find with these words, best first")
    parser.add_argument("--limit", type=int, metavar="N", help="with --search: the most tools to show")


def _add_check_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument(
        "--ignore",
        type=lambda codes: codes.replace(",", " ").split(),
        action="extend",
        default=[],
        metavar="CODE",
        help="leave out findings with this code; repeat it, or separate codes with commas",
    )
    parser.add_argument("--all", action="store_true", help="show every finding, instead of a short list")
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")
    parser.add_argument(
        "--max-list-bytes",
        type=int,
        default=check.MAX_LIST_BYTES,
        metavar="N",
        help="warn when the tool list is larger (default: %(default)s)",
    )


def _add_grants_options(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--activity", action="store_true", help="show the agents' writes, newest first")
    action.add_argument("--revoke", metavar="SUBJECT", help="revoke this user's grants and sign-in sessions")
    parser.add_argument("--subject", help="show only this user's grants or writes")
    parser.add_argument("--client", metavar="ID", help="with --revoke: revoke only the grants to this client")
    parser.add_argument("--limit", type=int, metavar="N", help="with --activity: how many writes (default: 100)")
    parser.add_argument("--resource", metavar="URL", help="the tenant's URL, if the app has several tenants")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_openrpc_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write to this file instead of standard output"
    )
    parser.add_argument(
        "--for-generators",
        action="store_true",
        help="write it for a client generator: methods are identifiers, and each model is defined once",
    )
