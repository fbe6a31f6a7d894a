"""Runs the benchmarks and prints their tables, in the manual's own form."""

import argparse
import asyncio
import os
import platform
from importlib.metadata import version
from pathlib import Path

from fastapi_toa.testing import LocalIssuer

from . import apps, growth, in_process, loopback
from .chart import chart

PARTS = ("memory", "calls", "loopback", "batch", "routes")


def table(heads: list[str], rows: list[list[str]]) -> None:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    print("\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)


async def run(options: argparse.Namespace, issuer: LocalIssuer) -> None:
    cases = apps.cases(issuer.token())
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
        show_growth(await growth.routes(counts, rounds, 0.02 if options.quick else 1.5), counts)


def show_growth(seconds: dict[str, float], counts: tuple[int, int]) -> None:
    def row(label: str, small: float, large: float) -> list[str]:
        return [label, f"{small:,.1f}", f"{large:,.1f}", f"{large / small:.1f}"]

    rows = [
        row(f"{name}, ms", *(seconds[f"{name} {count}"] * 1e3 for count in counts))
        for name in ("start-up", "/discovery", "tools/list")
    ]
    rows.append(row("as many trivial REST calls, ms", *(seconds["trivial"] * count * 1e3 for count in counts)))
    rows.append(row("REST call to the last route, µs", *(seconds[f"REST {count}"] * 1e6 for count in counts)))
    for form in ("procedure", "tool"):
        shares = ((seconds[f"{form} {count}"] - seconds[f"REST {count}"]) * 1e6 for count in counts)
        rows.append(row(f"what its {form} call adds, µs", *shares))
    table(["Routes", *(f"{count:,}" for count in counts), "Growth"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", dest="parts", nargs="+", choices=PARTS, default=PARTS, help="run these parts")
    parser.add_argument("--quick", action="store_true", help="only show that the benchmarks work")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the in-process figures as SVG")
    options = parser.parse_args()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("fastapi", "fastmcp", "fastapi-jsonrpc", "uvicorn"))
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores; {libraries}")
    with LocalIssuer(apps.RESOURCE) as issuer:
        os.environ["BENCH_ISSUER"] = issuer.url
        asyncio.run(run(options, issuer))


if __name__ == "__main__":
    main()
