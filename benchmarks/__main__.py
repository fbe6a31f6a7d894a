"""Runs the benchmarks and prints their tables, in the manual's own form."""

import argparse
import asyncio
import gc
import os
import platform
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path

from fastapi_toa.testing import LocalIssuer, SignedInClient

from . import apps, growth, in_process, loopback, queries, recall, results, start_up
from .chart import chart

PARTS = (
    *("memory", "calls", "results", "pages", "route-pages", "shapes", "edit", "each"),
    *("loopback", "batch", "routes", "start-up", "lists", "recall"),
)


def table(heads: list[str], rows: list[list[str]]) -> None:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    print("\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)


async def run(options: argparse.Namespace, issuer: LocalIssuer, signed_in_token: str) -> None:
    cases = apps.cases(issuer.token(), signed_in_token)
    rounds = 2 if options.quick else 20
    # First, because the peak of a process never falls.
    if "memory" in options.parts:
        samples = await growth.memory(issuer, 1000 if options.quick else 100_000)
        rows = [[f"{calls:,}", f"{peak:.1f}", f"{blocks:,}"] for calls, peak, blocks in samples]
        table(["Calls", "Peak resident MiB", "Blocks held"], rows)
    if "calls" in options.parts:
        seconds = await in_process.measure(cases, 5 * rounds)
        multiples = {name: each / seconds["REST, plain app"] for name, each in seconds.items()}
        rows = [[name, f"{each * 1e6:,.0f}", f"{multiples[name]:.2f}"] for name, each in seconds.items()]
        table(["In process", "µs", "Times REST"], rows)
        if options.chart:
            await asyncio.to_thread(options.chart.write_text, chart(multiples))
    if "loopback" in options.parts:
        figures = await loopback.measure(cases, max(rounds // 4, 1))
        rows = [
            [name, f"{n:,.0f}", f"{mid * 1e3:.2f}", f"{tail * 1e3:.2f}"] for name, (n, mid, tail) in figures.items()
        ]
        table(["Over loopback", "Calls a second", "Median ms", "99th percentile ms"], rows)
    if "batch" in options.parts:
        seconds = await growth.batch(rounds)
        row = [
            f"{seconds['one'] * 1e3:.1f}",
            f"{seconds['eight'] * 1e3:.1f}",
            f"{seconds['eight'] / seconds['one']:.2f}",
        ]
        table(["One read, ms", "A batch of 8, ms", "Ratio"], [row])
    if "routes" in options.parts:
        counts = (10, 20) if options.quick else (100, 1000)
        show_growth(*await growth.routes(counts, rounds, 0.02 if options.quick else 1.5), counts)
    if "lists" in options.parts:
        count = 20 if options.quick else 1000
        costs, size = await growth.lists(count, rounds, 0.02 if options.quick else 0.3)
        rows = [
            ["`GET /discovery`, REST calls for each route", f"{costs['/discovery'] / count:.2f}"],
            ["`tools/list`, REST calls for each tool", f"{costs['tools/list'] / count:.2f}"],
            ["One search, REST calls", f"{costs['search_tools']:.1f}"],
            ["`tools/list` with every route searchable, bytes", f"{size:,}"],
        ]
        table([f"With {count:,} routes", ""], rows)
    if "recall" in options.parts and options.restbench:
        shares = await recall.measure(options.restbench)
        table(["Search", f"Recall at {recall.DEPTH}"], [[name, f"{share:.3f}"] for name, share in shares.items()])


async def show_results(options: argparse.Namespace) -> None:
    rounds = 2 if options.quick else 20
    if "results" in options.parts:
        size, seconds = await results.ordinary(5 * rounds)
        rows = [[name, f"{each * 1e6:,.0f}", f"{each / seconds['REST']:.2f}"] for name, each in seconds.items()]
        table([f"{results.ORDINARY_ROWS} nested rows, {size / 1e3:.0f} kB", "µs", "Times REST"], rows)
    if not {"pages", "route-pages", "shapes"}.isdisjoint(options.parts):
        # Or one full collection over all the imported libraries would outweigh a call, whichever call it fell in.
        gc.collect()
        gc.freeze()
        await show_queries(options, rounds // 4 + 1)
        gc.unfreeze()
    if "edit" in options.parts:
        seconds = await results.edit(5 * rounds)
        row = [*(f"{each * 1e6:,.0f}" for each in seconds.values()), f"{seconds['edit'] / seconds['two calls']:.2f}"]
        table(["A read and a write as two tool calls, µs", "An edit, µs", "Ratio"], [row])
    if "each" in options.parts:
        rows = []
        for count in (5, 50):
            rest, *others = (await results.each(rounds, count)).values()
            rows.append([str(count), f"{rest * 1e6:,.0f}", *(f"{seconds / rest:.2f}" for seconds in others)])
        table(["Writes", "REST, µs", "As separate tool calls", "With `each`"], rows)


async def show_queries(options: argparse.Namespace, rounds: int) -> None:
    def cells(cost: queries.Cost, *, as_multiples: bool = True) -> list[str]:
        rest, *others = cost.seconds.values()
        rest_pause, *pauses = cost.pauses.values()
        multiples = (f"{seconds / rest:.2f}" if as_multiples else f"{seconds * 1e3:,.0f}" for seconds in others)
        return [f"{cost.size / 1e6:.1f}", f"{rest * 1e3:,.1f}", *multiples, f"{(max(pauses) - rest_pause) * 1e3:,.0f}"]

    scale = 0.06 if options.quick else 1
    query_heads = ["Filter, sort and fields", "Grouped totals", "Pause added, ms"]
    heads = ["MB", "REST, ms", "First page", *query_heads, "Peak MiB"]
    if "pages" in options.parts:
        rows = []
        for megabytes in (1, 5, 10):
            count = await queries.rows_in(queries.ORDERS, megabytes * scale)
            cost = await queries.one_response(queries.ORDERS, count, rounds)
            rows.append([*cells(cost), f"{cost.peak_bytes / 2**20:,.0f}"])
        table(heads, rows)
    if "route-pages" in options.parts:
        rows = []
        for kind, (page_count, page_size) in product(("Dicts", "Models"), ((50, 100), (25, 1000), (50, 1000))):
            count = round(page_size * page_count * scale)
            cost = await queries.all_pages(count, page_size, rounds, as_models=kind == "Models")
            rows.append([kind, f"{page_count} of {page_size:,}", *cells(cost)])
        table(["Rows", "Pages", "MB", "REST, ms", *query_heads], rows)
    if "shapes" in options.parts:
        rows = []
        for name, shape in queries.SHAPES.items():
            # CSV has the rows of its JSON, so that the two can be compared.
            count = await queries.rows_in(queries.PAYMENTS if "CSV" in name else shape, 5 * scale)
            cost = await queries.one_response(shape, count, rounds)
            rows.append([name, *cells(cost, as_multiples=False), f"{cost.peak_bytes / 2**20:,.0f}"])
        table(["Shape", *heads[:2], *(f"{head}, ms" for head in heads[2:5]), *heads[5:]], rows)


def show_start_up(options: argparse.Namespace) -> None:
    resources, rounds = (3, 1) if options.quick else (50, 5)
    seconds, ratio = start_up.measure(resources, rounds)
    row = [f"{resources * start_up.ROUTES_PER_RESOURCE}", f"{seconds * 1e3:,.0f}", f"{seconds * ratio * 1e3:,.0f}"]
    table(["Routes", "`app.openapi()`, ms", "Start-up, ms", "Ratio"], [[*row, f"{ratio:.2f}"]])


def show_growth(seconds: dict[str, float], work: dict[str, int], counts: tuple[int, int]) -> None:
    def row(label: str, unit: float, figure: Callable[[dict, int], float]) -> list[str]:
        (small, large), (less, more) = ([figure(each, count) for count in counts] for each in (seconds, work))
        return [label, f"{small * unit:,.0f}", f"{large * unit:,.0f}", f"{large / small:.1f}", f"{more / less:.1f}"]

    rows = [
        row("Start-up, ms", 1e3, lambda of, n: of[f"start-up {n}"]),
        row("`GET /discovery`, ms", 1e3, lambda of, n: of[f"/discovery {n}"]),
        row("`tools/list`, ms", 1e3, lambda of, n: of[f"tools/list {n}"]),
        row("As many trivial REST calls, ms", 1e3, lambda of, n: of["trivial"] * n),
        row("A REST call to the last route, µs", 1e6, lambda of, n: of[f"REST {n}"]),
        row("What its procedure call adds, µs", 1e6, lambda of, n: of[f"procedure {n}"] - of[f"REST {n}"]),
        row("What its tool call adds, µs", 1e6, lambda of, n: of[f"tool {n}"] - of[f"REST {n}"]),
    ]
    table(["Routes", *(f"{count:,}" for count in counts), "Growth in time", "Growth in function calls"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", dest="parts", nargs="+", choices=PARTS, default=PARTS, help="run these parts")
    parser.add_argument("--quick", action="store_true", help="only show that the benchmarks work")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the in-process figures as SVG")
    parser.add_argument("--restbench", type=Path, metavar="DIR", help="RestBench's specs/ and datasets/, for recall")
    options = parser.parse_args()
    if options.parts is not PARTS and "recall" in options.parts and not options.restbench:
        parser.error("recall needs --restbench")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("fastapi", "fastmcp", "fastapi-jsonrpc", "uvicorn"))
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores; {libraries}")
    # First, because it forks, and the other parts start threads.
    if "start-up" in options.parts:
        show_start_up(options)
    with LocalIssuer(apps.RESOURCE) as issuer, tempfile.TemporaryDirectory() as folder:
        os.environ |= {"BENCH_ISSUER": issuer.url, "BENCH_STORE": f"sqlite:///{folder}/signin.db"}
        with SignedInClient(apps.ours_with_sign_in(), login_token=apps.TOKEN) as client:
            signed_in_token = client.access_token
        asyncio.run(run(options, issuer, signed_in_token))
    # With the issuer closed, since its polling thread would be counted against a call that gives way to the loop.
    asyncio.run(show_results(options))


if __name__ == "__main__":
    main()
