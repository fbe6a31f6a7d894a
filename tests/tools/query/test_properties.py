"""Two properties of queries, over seeded random data."""

import json
import random
from collections import Counter
from typing import Annotated

import pytest
from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from fastapi_toa import Limits

from .support import COUNT, Answering, Tool, total, where


def paged_app(chance, rows):
    """An app that pages its rows in a random style, which may cap, refuse and miscount."""
    style = chance.choice(["offset", "page", "page from 0", "undeclared page", "undeclared page from 0", "cursor"])
    cap, default = chance.choice([1, 3, 7, 20, 25, 100, 10**6]), chance.choice([5, 20, 50])
    told = chance.choice([None, None, "total", "header", "has_more", "page's count"])
    skips_uncapped, refuses_above = chance.random() < 0.5, chance.choice([None, None, 60])
    status_past_end = chance.choice([200, 200, 404])
    Size = Annotated[int, Query(le=chance.choice([None, 50, 200]))]

    def respond(start, size):
        if refuses_above and size > refuses_above:
            raise HTTPException(400)
        items = rows[start : start + min(size, cap)]
        if start and not items and status_past_end != 200:
            raise HTTPException(status_past_end)
        has_more = start + len(items) < len(rows)
        members = {"total": {"total": len(rows)}, "has_more": {"has_more": has_more}}.get(told, {})
        if told == "page's count":
            members = {"count": len(items)}
        if style == "cursor":
            members["next_cursor"] = f"c{start + len(items)}" if has_more else None
        headers = {"x-total-count": str(len(rows))} if told == "header" else {}
        return JSONResponse({"items": items, **members} if members else items, headers=headers)

    first = 0 if style.endswith("0") else 1

    def by_page(page: int | None = None if "undeclared" in style else first, per_page: Size = default):
        # With no size that it accepts, only the route's own page length can be right.
        step = per_page if skips_uncapped and not refuses_above else min(per_page, cap)
        return respond((first if page is None else page) * step - first * step, per_page)

    def by_offset(offset: int = 0, limit: Size = default):
        return respond(offset, limit)

    def by_cursor(cursor: str = "c0", limit: Size = default):
        return respond(int(cursor[1:]), limit)

    app = FastAPI()
    app.get("/rows")({"offset": by_offset, "cursor": by_cursor}.get(style, by_page))
    return app


def test_a_query_equals_the_same_query_over_all_rows_or_says_that_it_is_incomplete():
    outcomes = Counter()
    for seed in range(250):
        chance = random.Random(seed)
        has_ids, count = chance.random() < 0.8, chance.choice([0, 1, 7, 20, 50, 100, chance.randrange(300)])
        rows = [{"n": chance.randrange(50), "kind": chance.choice("abc")} for _ in range(count)]
        rows = [row | {"id": index} for index, row in enumerate(rows)] if has_ids else rows
        limit = chance.randrange(50)
        kept = [row for row in rows if row["n"] > limit]
        tool = Tool(paged_app(chance, rows), Limits(query_requests=chance.choice([5, 50, 50, 50])))
        through = chance.choice([None, "call_read_tool"])

        grouped = tool.once(where=where("n", "gt", limit), group_by=["kind"], totals=total("sum", "n"), through=through)
        sums = [
            {"kind": kind, "sum(n)": sum(row["n"] for row in kept if row["kind"] == kind)}
            for kind in sorted({row["kind"] for row in kept})
        ]
        top, counted = tool.once(sort="-n", limit=5, through=through), tool.once(limit=0, through=through)
        for answer, found, expected in [
            (grouped, (grouped["result"], grouped["_page"]["matched"]), (sums, len(kept))),
            (top, top.get("items", top.get("result")), sorted(rows, key=lambda row: -row["n"])[:5]),
            (counted, counted["_page"]["total"], count),
        ]:
            page = answer["_page"]
            outcomes[page["complete"]] += 1
            assert found == expected if page["complete"] else page["note"], (seed, page, tool.requests)
    assert outcomes[True] > 1.5 * outcomes[False] > 0


class Owner(BaseModel):
    name: str
    salary: int


class Account(BaseModel):
    id: int
    cost: str
    password: str
    url: str
    owner: Owner
    lines: list[Owner]


FIELDS = ["id", "cost", "password", "url", "owner", "owner.name", "owner.salary", "lines.salary", "lines.name", ""]


def accounts(count, secrets):
    """Rows that differ only in what is hidden or masked, for two `secrets` generators."""

    def owner(number):
        return {"name": f"name {number % 3}", "salary": secrets.randrange(100)}

    def secret():
        return secrets.choice(["7", "1.250,50", "2026-01-31", "abc"]) + secrets.choice(["", "1"])

    # Only some rows have a credential in their URL, so that some slices of a long list need no masking.
    return [
        {
            "id": number,
            "cost": secret(),
            "password": secrets.choice(["x", "abc", "x1"]) + secret(),
            "url": f"db://app:x{secrets.randrange(100)}@host/{number % 4}" if number % 700 == 3 else "db://host",
            "owner": owner(number),
            "lines": [owner(number + line) for line in range(number % 3)],
        }
        for number in range(count)
    ]


def random_query(chance):
    field, other = chance.choices(FIELDS, k=2)
    value = chance.choice([7, 50, "7", "abc", "x1", "x", "2026-01-31", "salary", None])
    return chance.choice(
        [
            {"where": where(field, chance.choice(["eq", "ne", "gt", "le", "contains", "contains"]), value)},
            {"sort": field},
            {"group_by": [field], "period": chance.choice([None, None, "month"])},
            {"totals": COUNT + total(chance.choice(["count", "sum", "min", "max"]), field)},
            {"totals": total("sum", field, minus=other)},
        ]
    ) | {"limit": 20}


@pytest.mark.parametrize("count", [5, 1500])
@pytest.mark.parametrize("model", [list[Account], None])
def test_no_answer_depends_on_a_hidden_field_or_a_credential(count, model):
    app, versions = FastAPI(), [JSONResponse(accounts(count, random.Random(seed))) for seed in (1, 2)]
    app.get("/rows", response_model=model)(lambda version: versions[int(version)])
    tool, chance, refused = Tool(app, hide=["cost", "**.salary"]), random.Random(count), Counter()
    for _ in range(150 if count < 100 else 30):
        pick = random_query(chance)
        one, other = (tool.once({"version": version}, **pick) for version in "01")
        assert one == other, pick
        refused["code" in one] += 1
    assert min(refused[True], refused[False]) > 5


def test_no_answer_depends_on_a_credential_where_nothing_is_hidden():
    route, chance = Answering(), random.Random(0)
    versions = [accounts(1500, random.Random(1)) for _ in range(2)]
    for row, secrets in zip(versions[1], accounts(1500, random.Random(2)), strict=True):
        row.update(password=secrets["password"], url=secrets["url"])
    responses = [JSONResponse({"data": {"items": rows}}) for rows in versions]
    for _ in range(60):
        pick = random_query(chance)
        assert route.ask(responses[0], **pick) == route.ask(responses[1], **pick), pick


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (
            lambda secret: [
                {"key": "DB_PASSWORD" if n == 2500 else "HOST", "value": secret if n == 2500 else "a"}
                for n in range(3000)
            ],
            "value",
        ),
        (lambda secret: {"secrets": {"rows": [{"v": f"{secret}{n:020}"} for n in range(3000)]}}, "v"),
        (lambda secret: {"columns": ["user", "password"], "rows": [["ann", secret]] * 9000}, ""),
        (lambda secret: [["user", "password"], *[["ann", secret]] * 9000], ""),
        (lambda secret: [*["--verbose"] * 9000, "--password", secret], ""),
        (lambda secret: [{"id": n, "api.key": f"{secret}{n:020}"} for n in range(3000)], "api.key"),
        (lambda secret: [{"key": "DB_PASS", "value": {"text": secret}}] * 50, "value.text"),
        (lambda secret: [{"id": 1, "env": {"key": "DB_PASS", "value": secret}}] * 50, "env"),
        (lambda secret: [{"id": 1, "pair": ["DB_PASS", secret]}] * 50, "pair"),
        (lambda secret: {"name": "passwords", "value": [{"text": secret}] * 50}, "text"),
        (lambda secret: {"columns": ["password"], "rows": [{"cells": [secret]}] * 50}, "cells"),
        (lambda secret: {"passwords": [{"text": secret}] * 50}, "text"),
    ],
    ids=range(12),
)
def test_a_credential_that_is_named_by_its_surroundings_in_a_long_list(route, body, field):
    for pick in ({"where": where(field, "contains", "hunter")}, {"group_by": [field]}, {"sort": f"-{field}"}, {}):
        assert route.ask(body("hunter2"), **pick) == route.ask(body("x9y8z7w"), **pick)


def test_a_hidden_field_of_a_long_list_is_not_there_even_inside_a_text():
    route = Answering(hide=["**.cost"])
    body = {"items": [{"cost": number, "extra": json.dumps({"cost": number})} for number in range(3000)]}
    assert "of each member are: extra." in route.refusal(body, totals=total("sum", "cost"))
    assert route.ask(body, where=where("extra", "contains", "7"), limit=0)["_page"]["matched"] == 0


@pytest.mark.parametrize("wrapper", [None, "data"])
def test_a_column_is_hidden_exactly_where_the_rows_hide_it(wrapper):
    class Row(BaseModel):
        salary: int
        owner: Owner
        extras: dict[str, int]

    app = FastAPI()
    rows = [{"salary": 1, "owner": {"name": "Al", "salary": 5}, "extras": {"bonus": 5}}] * 1500
    app.get("/rows", response_model=list[Row])(lambda: JSONResponse({wrapper: rows} if wrapper else rows))
    tool = Tool(app, hide=["owner.salary", "extras.bonus"])
    assert "7500" not in str(tool.once({}, totals=total("sum", "extras.bonus")))
    assert "code" in tool.once({}, totals=total("sum", "owner.salary"))
    own = tool.once({}, totals=total("sum", "salary"))
    assert "code" in own if wrapper else own["result"] == [{"sum(salary)": 1500}]
