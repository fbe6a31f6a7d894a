"""Numbers, times and text in `where` and `sort`."""

import pytest

from .support import total, where

JANUARY_31 = ["2026-01-31", "2026-01-31T00:00:00", "2026-01-31 23:59:59.999Z", "2026-02-01T01:00:00+02:00"]
AROUND = ["2026-01-30T23:59:59Z", *JANUARY_31, "2026-02-01T00:00:00Z"]
UNIX = [1769860800 * 10**power for power in (0, 3, 6, 9)]


@pytest.mark.parametrize(
    ("cells", "op", "value", "kept"),
    [
        (["1,250.50", "99", " 101 ", 100, "1e3"], "gt", 100, ["1,250.50", " 101 ", "1e3"]),
        ([5, 2000], "gt", "1,250.50", [2000]),
        (["10.50", "10.6", "n/a"], "eq", "10.5", ["10.50"]),
        (["10.50", "10.5"], "eq", 10.5, ["10.50", "10.5"]),
        (["3.1", "3.10"], "eq", "3.10", ["3.10"]),
        (["3.1", "3.10"], "ne", "3.1", ["3.10"]),
        (["01234", "1234", "A1234"], "eq", 1234, ["1234"]),
        (["1234", 1234], "eq", "01234", []),
        (["01234"], "eq", "1234", []),
        ([0, "0", "0.00", False], "eq", 0, [0, "0", "0.00"]),
        (AROUND, "eq", "2026-01-31", JANUARY_31),
        (AROUND, "le", "2026-01-31", AROUND[:-1]),
        (AROUND, "lt", "2026-01-31", AROUND[:1]),
        (AROUND, "ge", "2026-01-31", AROUND[1:]),
        (AROUND, "gt", "2026-01-31", AROUND[-1:]),
        (AROUND, "ne", "2026-01-31", [AROUND[0], AROUND[-1]]),
        (AROUND, "le", "2026-01", AROUND[:-1]),
        (AROUND[2:], "eq", "2026-01-31T18:00:00-05:00", ["2026-02-01T01:00:00+02:00"]),
        (["2026-01-30", "2026-01-31"], "ge", "2026-01-31T12:00:00Z", ["2026-01-31"]),
        (["0001-01-01T00:00:00Z", "9999-12-31"], "gt", "2026-01-31", ["9999-12-31"]),
        ([*UNIX, str(UNIX[0]), UNIX[0] + 86400, None], "eq", "2026-01-31", [*UNIX, str(UNIX[0])]),
        (["2026-01-31", "Meeting 2"], "eq", "2026-01-31", ["2026-01-31"]),
        (["Zoë", "adam", "Émile"], "lt", "F", ["adam", "Émile"]),
    ],
)
def test_where(route, cells, op, value, kept):
    assert route.kept(cells, where=where("x", op, value)) == kept


def test_a_date_is_a_day_in_the_time_zone(route):
    cells = ["2026-03-08T04:59:59Z", "2026-03-08T05:00:00Z", "2026-03-09T03:59:59Z", "2026-03-09T04:00:00Z"]
    on_the_day = {"where": where("x", "eq", "2026-03-08"), "time_zone": "America/New_York"}
    # The clocks go forward, so this day has 23 hours.
    assert route.kept([*cells, "2026-03-08", "2026-03-09"], **on_the_day) == [*cells[1:3], "2026-03-08"]


@pytest.mark.parametrize(
    "ordered",
    [
        ["-2", "9", 10, "100", "1,250.50"],
        ["2026-01-31T10:00:00+02:00", "2026-01-31T09:00:00", "2026-01-31T05:00:00-05:00", "2026-02-01"],
        ["adam", "Ärger", "Bob", "émile", "Eve", "zoe"],
        ["1984", "Dune", "Emma"],
        ["9", "100", "A1", "b2"],
        ["1.2.10", "1.2.3"],
    ],
)
def test_sort(route, ordered):
    shuffled = ordered[1::2] + ordered[::2]
    assert route.kept(shuffled, sort="x") == ordered
    assert route.kept(shuffled, sort="-x") == ordered[::-1]


def test_cells_with_no_digit_are_missing_and_counted(route):
    cells = ["9", "N/A", "100", "", None]
    assert route.kept(cells, sort="-x") == ["100", "9", "N/A", "", None]
    assert route.kept(cells, sort="x") == ["9", "100", "N/A", "", None]
    for pick in ({"sort": "x"}, {"where": where("x", "lt", 50)}, {"totals": total("mean", "x")}):
        assert "missing: 2 in x" in route.ask([{"x": cell} for cell in cells], **pick)["_page"]["note"]


@pytest.mark.parametrize(
    ("cells", "pick"),
    [
        (["5", "1.250,50"], {"where": where("x", "gt", 1)}),
        (["5", "1.250,50"], {"where": where("x", "eq", 1250.5)}),
        (["5", "1.250,50"], {"sort": "x"}),
        (["5", "12,5"], {"totals": total("sum", "x")}),
        (["5", "$12"], {"totals": total("max", "x")}),
        (["5", "12 kg"], {"totals": total("sum", "x")}),
        (["2026-01-01", "31.12.2025"], {"where": where("x", "le", "2026-01-31")}),
        (["2026-01-01", "31.12.2025"], {"where": where("x", "eq", "2026-01-01")}),
        (["31.12.2025"], {"where": where("x", "le", "31.01.2026")}),
        (["12/31/2025"], {"sort": "x"}),
        (["Dec 31, 2025"], {"sort": "x"}),
        (["31.12.2025"], {"group_by": ["x"], "period": "month"}),
        (["2026-02-30"], {"where": where("x", "le", "2026-01-31")}),
        (["45658"], {"where": where("x", "le", "2026-01-31")}),
        (["2026-01-31"], {"where": where("x", "gt", 5)}),
    ],
)
def test_an_unreadable_cell_is_an_error_with_a_sample(route, cells, pick):
    assert repr(cells[-1]) in route.refusal([{"x": cell} for cell in cells], **pick)


@pytest.mark.parametrize(("cell", "value"), [(5, "1.250,50"), ("2026-01-31", "31.12.2025"), (5, "many")])
def test_a_value_that_is_not_of_the_columns_type(route, cell, value):
    assert repr(value) in route.refusal([{"x": cell}], where=where("x", "gt", value))


def test_another_condition_can_leave_out_the_unreadable_cells(route):
    rows = [{"kind": "n", "x": "7"}, {"kind": "text", "x": "7 days"}]
    assert route.ask(rows, where=where("x", "gt", 5) + where("kind", "eq", "n"))["result"] == rows[:1]


def test_a_path_under_a_member_that_is_always_null(route):
    rows = [{"owner": None, "tags": [], "note": None}] * 3
    for pick in ({"where": where("owner.nmae", "eq", "a")}, {"sort": "owner.nmae"}, {"group_by": ["owner.nmae"]}):
        assert "'owner' is null in every row" in route.refusal(rows, **pick)
    assert route.ask(rows, where=where("owner.name", "eq", None))["_page"]["matched"] == 3
    for field in ("tags.name", "note"):
        assert route.ask(rows, where=where(field, "eq", "a"))["_page"]["matched"] == 0


def test_a_field_that_only_a_late_row_has(route):
    rows = [{"id": number, "padding": "x" * 100} for number in range(3000)] + [{"id": -1, "a.b": {"c": 1}}]
    assert route.ask(rows, ["a.b.c"], where=where("a.b.c", "eq", 1))["result"] == [{"a.b": {"c": 1}}]
    assert "are: id, padding, a.b" in route.refusal(rows, sort="late")


@pytest.mark.parametrize(
    "cells", [["9", "100", "<5"], ["2026-01-01T23:00:00-05:00", "2026-01-02T01:00:00Z", "0000-00-00 00:00:00"]]
)
def test_one_unreadable_cell_does_not_turn_a_maximum_into_text_order(route, cells):
    assert repr(cells[2]) in route.refusal([{"x": cell} for cell in cells], totals=total("max", "x"))


@pytest.mark.parametrize(
    ("cells", "is_noted"),
    [
        (["9 kg", "100 kg"], True),
        (["PT9S", "PT100S"], True),
        (["R$ 9,00", "R$ 100,00"], True),
        (["Al", "Room 9"], False),
    ],
)
def test_quantities_that_are_ordered_as_text_have_a_note(route, cells, is_noted):
    page = route.ask([{"x": cell} for cell in cells], sort="x")["_page"]
    assert ("Ordered as text" in page.get("note", "")) == is_noted


def test_a_date_written_as_one_number_is_not_unix_time(route):
    assert "20260131" in route.refusal([{"x": 20260131}], where=where("x", "ge", "2026-01-01"))
