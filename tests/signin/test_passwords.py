"""The limit on wrong passwords."""

import asyncio
from collections import Counter

import httpx2
import pytest

from fastapi_toa.signin.store import attempts
from tests.support.signin import PASSWORDS, SECRET_KEY, Agent, at_once, rows_in, visit


def counting(site):
    """Returns the site, and counts in `site.reached` the passwords that reach its route."""
    site.reached = 0

    @site.app.middleware("http")
    async def count(request, call_next):
        site.reached += request.url.path == "/login"
        return await call_next(request)

    return site


def form_at(site, address, **options):
    return visit(site.http(client=(address, 1), **options), "/oauth/login")


def guess(page, name="ann", times=1):
    return [page.submit(username=name, password="wrong").status for _ in range(times)]


def lock_out_strangers(site):
    return [status for address in ("203.0.113.1", "203.0.113.2") for status in guess(form_at(site, address), times=11)]


def test_attempts_that_come_at_once_to_two_workers_stay_within_the_limit(make, store):
    workers = [counting(make(store)), counting(make(store))]
    page = form_at(workers[0], "203.0.113.1")
    form = page.forms[0].fields | {"username": "ann", "password": "wrong"}

    async def send(number):
        transport = httpx2.ASGITransport(workers[number % 2].app, client=(f"203.0.113.{number}", 1))
        async with httpx2.AsyncClient(transport=transport, cookies=page.http.cookies) as http:
            return (await http.post(f"{workers[0].origin}/oauth/login", data=form)).status_code

    async def send_all():
        return await asyncio.gather(*map(send, range(24)))

    assert Counter(asyncio.run(send_all())) == {400: 15, 429: 9}
    assert workers[0].reached + workers[1].reached == 15


def test_right_passwords_that_come_at_once_wait_for_room(make, store, monkeypatch):
    monkeypatch.setattr(attempts, "MAX_PER_NAME_AND_ADDRESS", 2)
    site = make(store)
    page = form_at(site, "203.0.113.1")
    form = page.forms[0].fields | {"username": "ann", "password": PASSWORDS["ann"]}
    cookies = {"cookie": "; ".join(map("=".join, page.http.cookies.items()))}
    assert [reply.status_code for reply in at_once([site], 6, "/oauth/login", data=form, headers=cookies)] == [303] * 6


def test_every_spelling_of_a_name_and_both_forms_share_one_count(site):
    counting(site)
    spellings = ["ann", "ANN", " Ann\t", "a n n", "ａｎｎ", "änn", "a\N{COMBINING DIAERESIS}nn", "an\u200bn", "𝐀nn"]  # noqa: RUF001
    for number, name in enumerate(spellings):
        guess(form_at(site, f"203.0.113.{number}"), name)
        Agent(site.http(client=(f"203.0.113.{number}", 1))).page().allow(username=name, password="wrong")
    assert site.reached == 15
    assert form_at(site, "203.0.113.99").sign_in("ann").status == 429
    assert form_at(site, "203.0.113.1").sign_in("bob").status == 303


def test_the_page_says_how_long_to_wait_and_more_attempts_do_not_lengthen_that(site, clock):
    lock_out_strangers(site)
    for waited, left, said in ((0, 900, "Wait 15 minutes,"), (500, 400, "Wait 7 minutes,"), (399, 1, "Wait 1 minute,")):
        clock.shift(waited)
        assert guess(form_at(site, "203.0.113.2"), times=5) == [429] * 5
        page = form_at(site, "198.51.100.1").sign_in()
        assert (page.status, page.reply.headers["retry-after"], said in page.text) == (429, str(left), True)
    clock.shift(1)
    assert page.sign_in().status == 303


def test_one_stranger_locks_out_no_browser_and_many_only_a_new_one(site):
    counting(site)
    assert guess(form_at(site, "203.0.113.1"), times=12) == [400] * 10 + [429] * 2
    hers, his = form_at(site, "198.51.100.1"), form_at(site, "198.51.100.2")
    assert hers.sign_in("ann").status == his.sign_in("bob").status == 303
    lock_out_strangers(site)
    assert his.sign_in("ann").status == 429
    assert hers.sign_in("ann").status == 303
    assert guess(hers, times=6) == [400] * 5 + [429]
    assert site.reached == 20 + 3


def test_someone_with_almost_the_same_name_locks_out_no_known_browser(site, monkeypatch):
    monkeypatch.setitem(PASSWORDS, "a.nn", "his own")
    site.held["a.nn"] = {"read"}
    hers, his = form_at(site, "198.51.100.1"), form_at(site, "203.0.113.1")
    assert hers.sign_in("ann").status == his.sign_in("a.nn").status == 303
    assert (guess(his, "a.nn", times=19), his.sign_in("a.nn").status) == ([400] * 19, 303)
    assert guess(his, "a.nn", times=2) == [400, 429]
    assert hers.sign_in("ann").status == 303


@pytest.fixture
def few_for_an_address(monkeypatch):
    monkeypatch.setattr(attempts, "MAX_PER_ADDRESS", 4)


@pytest.mark.usefixtures("few_for_an_address")
@pytest.mark.parametrize(
    ("peer", "forwarded", "other"),
    [
        ("203.0.113.1", "198.51.100.{}", ("203.0.113.2", "")),
        ("2001:db8::{}", "", ("2001:db8:0:1::1", "")),
        ("::ffff:203.0.113.1", "", ("::ffff:203.0.113.2", "")),
        ("10.0.0.1", "198.51.100.{}, 203.0.113.1", ("10.0.0.1", "203.0.113.2")),
    ],
    ids=["direct", "one IPv6 network", "IPv4 on a dual socket", "behind a local proxy"],
)
def test_one_address_cannot_try_many_names(site, peer, forwarded, other):
    def form(peer, forwarded):
        return form_at(site, peer, headers={"x-forwarded-for": forwarded})

    statuses = [guess(form(peer.format(n), forwarded.format(n)), f"name {n}")[0] for n in range(1, 7)]
    assert statuses == [400] * 4 + [429] * 2
    assert form(*other).sign_in().status == 303


@pytest.mark.usefixtures("few_for_an_address")
def test_users_who_share_an_address_and_mistype_lock_nobody_out(make, store, monkeypatch):
    site = make(store)
    for name in "abcde":
        monkeypatch.setitem(PASSWORDS, name, "right")
        site.held[name] = {"read"}
        page = form_at(site, "203.0.113.1")
        assert (guess(page, name, times=2), page.sign_in(name).status) == ([400, 400], 303)


@pytest.mark.usefixtures("few_for_an_address")
def test_a_guessers_own_account_wins_no_attempt_back(site):
    guess(form_at(site, "203.0.113.1"), times=3)
    assert form_at(site, "203.0.113.1").sign_in("bob").status == 303
    assert guess(form_at(site, "203.0.113.1"), times=2) == [400, 429]


def test_the_table_is_bounded_and_holds_no_name_or_address(make, store, clock, monkeypatch):
    monkeypatch.setattr(attempts, "NAME_GROUPS", 1)
    site = make(store)
    for _ in range(2):
        for number in range(2):
            page = form_at(site, f"203.0.113.{number}")
            assert {guess(page, f"someone{name}")[0] for name in range(12)} == {400, 429}
        rows = rows_in(store)["toa_attempts"]
        assert (len(rows), "someone" in repr(rows), "203.0" in repr(rows)) == (15, False, False)
        clock.shift(900)


def test_the_count_outlasts_a_new_key_and_is_one_resources(make, store):
    lock_out_strangers(make(store))
    assert guess(form_at(make(store, toa={"secret_key": ["n" * 32, SECRET_KEY]}), "198.51.100.1")) == [429]
    assert guess(form_at(make(store, origin="https://other.example.com"), "198.51.100.1")) == [400]


def test_space_around_a_name_is_dropped_and_in_a_password_is_kept(site):
    assert site.agent().page().allow(username=" ann\N{NO-BREAK SPACE}").answer["code"]
    assert site.agent().page().allow(password=PASSWORDS["ann"] + " ").status == 400
