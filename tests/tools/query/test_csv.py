"""Queries on CSV, as programs and spreadsheets write it."""

from decimal import Decimal

import pytest
from fastapi import Response

from .support import Answering, csv, total, where

TABLE = 'day,shop,amount\n2026-01-31,Café,"1,250.50"\n2026-01-02,Bar,9\n2026-02-01,Café,0.25\n'
BY_MONTH = {"group_by": ["day"], "period": "month", "totals": total("sum", "amount")}
MONTHS = [{"day": "2026-01", "sum(amount)": Decimal("1259.5")}, {"day": "2026-02", "sum(amount)": Decimal("0.25")}]


@pytest.mark.parametrize(
    "response",
    [
        csv(TABLE),
        csv("\ufeff" + TABLE.replace("\n", "\r\n")),
        csv(TABLE.replace("\n", "\r")),
        csv(TABLE.rstrip()),
        csv("Sales\n\nBy day,,\n" + TABLE),
        csv("\n" + TABLE.replace("\n", "\n\n")),
        csv(TABLE.replace("9\n", "9\n,,\n") + ",,\n"),
        csv(TABLE.replace("day,shop,amount", "day, shop, amount ")),
        csv("sep=;\nday;shop;amount\n2026-01-31;Café;1,250.50\n2026-01-02;Bar;9\n2026-02-01;Café;0.25\n"),
        csv(TABLE.replace(",C", ", C").replace("é,", "é , ")),
        csv(TABLE + 'Total,,"1,259.75"\n\nExported by the shop\n'),
        csv(TABLE.encode("latin-1"), media_type="text/csv; charset=iso-8859-1"),
        csv(TABLE.encode("utf-16"), media_type="text/csv; charset=utf-16"),
    ],
)
def test_forms_of_one_table(route, response):
    answer = route.ask(response, **BY_MONTH)
    assert (answer["result"], answer["_page"]["total"]) == (MONTHS, 3)
    assert route.ask(response, where=where("shop", "eq", "Café"), limit=0)["_page"]["matched"] == 2


@pytest.mark.parametrize("pick", [{}, BY_MONTH])
def test_text_that_is_not_in_its_charset(route, pick):
    problem = route.ask(csv(TABLE.encode("latin-1")), **pick)
    assert (problem["code"], "charset" in problem["detail"]) == ("unreadable_result", True)


def test_a_query_on_a_binary_file_is_refused(route):
    assert "cannot be queried" in route.refusal(Response(b"\xff", media_type="application/pdf"), **BY_MONTH)


def test_a_row_of_sums_is_left_out_with_a_note_but_a_customer_named_total_is_not(route):
    sums = {"totals": total("sum", "amount")}
    answer = route.ask(csv("name,city,amount\nAnn,Oslo,1\nTotal,,1\n"), **sums)
    assert (answer["result"], "left out" in answer["_page"]["note"]) == ([{"sum(amount)": 1}], True)
    assert route.ask(csv("name,city,amount\nAnn,Oslo,1\nTotal,Paris,2\n"), **sums)["result"] == [{"sum(amount)": 3}]


def test_a_row_of_units_is_noted(route):
    assert "may hold units" in route.ask(csv("id,weight\n,kg\n1,20\n"), limit=0)["_page"]["note"]


def test_an_empty_text_has_no_rows(route):
    assert route.ask(csv(""), **BY_MONTH)["result"] == []


def test_an_empty_cell_is_null(route):
    assert route.ask(csv("a,b\n1,\n2,x\n"), where=where("b", "eq", None))["result"] == "a,b\n1,\n"


@pytest.mark.parametrize("note", ["plain", '"two\nlines, ""quoted"""'])
def test_a_long_table_is_masked_wherever_it_is_read(note):
    lines = [f"{number},{note},hunter{number}" for number in range(9000)]
    route, response = Answering(), csv("Users\nid,note,password\n" + "\n".join(lines))
    answer = route.ask(response, sort="-id", limit=2)
    assert answer["result"] == f"Users\nid,note,password\n8999,{note},[hidden]\n8998,{note},[hidden]\n"
    assert route.ask(response, totals=total("sum", "id"))["result"] == [{"sum(id)": sum(range(9000))}]
    assert "are hidden" in route.refusal(response, group_by=["password"])
    assert "hunter" not in str([route.ask(response), route.ask(response, ["password"], at="", offset=8000)])
