"""Two workers share a real PostgreSQL. Under faults, nobody gets in wrongly and nobody is signed out wrongly."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psycopg
import pytest

from example_app.demo.agents import log_in
from tests.apps.cluster import two_workers
from tests.support.postgres import postgres
from tests.support.programs import wait_until
from tests.support.signin import Agent, error
from tests.support.wire import Wire, bearer

OLD_KEY, NEW_KEY = "old" * 11, "new" * 11


@pytest.fixture(scope="module")
def database():
    with postgres() as server:
        yield server


@pytest.fixture(scope="module")
def store(database):
    return database.new_database()


@pytest.fixture(scope="module")
def cluster(store, tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("shop"), SHOP_SIGNIN_STORE=store, SHOP_SECRET_KEYS=OLD_KEY) as running:
        for worker in running.workers:
            # As the balancer passes it on. The pages show their forms only at the resource's host.
            worker.http.headers["host"] = f"127.0.0.1:{running.port}"
        yield running


@pytest.fixture
def first(cluster):
    return cluster.workers[0]


@pytest.fixture
def second(cluster):
    return cluster.workers[1]


def consent(page, name="alice"):
    return page.allow(name, password=f"{name}-password")


def connected(worker, name="alice"):
    agent = Agent(worker.http)
    assert agent.redeem(consent(agent.page(), name).answer["code"]).status_code == 200
    return agent


def call(agent, worker):
    return Wire(worker.http).tool_reply("list_orders", headers=bearer(agent.tokens["access_token"]))


def is_served(agent, worker):
    reply = call(agent, worker)
    return reply.status_code == 200 and not reply.json()["result"]["isError"]


def at_once(cluster, count, form):
    together = threading.Barrier(count)

    def post(number):
        together.wait()
        return cluster.workers[number % 2].http.post("/oauth/token", data=form)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(post, range(count)))


def test_fifty_uses_of_one_code_give_one_token_which_the_others_end(cluster, first):
    agent = Agent(first.http)
    replies = at_once(cluster, 50, agent.code_form(consent(agent.page()).answer["code"]))
    assert Counter(map(error, replies)) == {(200, None): 1, (400, "invalid_grant"): 49}
    (agent.tokens,) = [reply.json() for reply in replies if reply.status_code == 200]
    assert [call(agent, worker).status_code for worker in cluster.workers] == [401, 401]


def test_simultaneous_refreshes_give_one_successor(cluster, first, second):
    agent = connected(first)
    replies = at_once(cluster, 10, agent.refresh_form())
    assert {reply.status_code for reply in replies} == {200}
    (successor,) = {reply.json()["refresh_token"] for reply in replies}
    assert agent.refresh(successor).status_code == 200
    assert is_served(agent, second)


def test_revocation_holds_at_once_here_and_within_thirty_seconds_there(cluster, first, second):
    alice, bob = connected(first), connected(first, "bob")
    assert all(is_served(agent, worker) for agent in (alice, bob) for worker in cluster.workers)
    first.http.delete("/me/agents", headers=log_in(first.url, "bob")).raise_for_status()
    assert call(bob, first).status_code == 401
    assert error(second.http.post("/oauth/token", data=bob.refresh_form())) == (400, "invalid_grant")
    cluster.put_clocks_forward(30)
    assert call(bob, second).status_code == 401
    assert is_served(alice, second)


def test_while_the_database_is_stopped_all_is_503_and_nobody_is_signed_out(cluster, database, first, second):
    agent, newcomer = connected(first), Agent(first.http)
    code = consent(newcomer.page()).answer["code"]
    assert is_served(agent, first)
    database.stop()
    try:
        assert is_served(agent, first)  # It has seen this token lately.
        replies = [call(agent, second), agent.refresh(), newcomer.redeem(code), newcomer.page().reply]
        cluster.put_clocks_forward(30)
        replies.append(call(agent, first))
        assert second.http.get("/orders/1", headers=log_in(second.url, "alice")).status_code == 200
    finally:
        database.start()
    assert [(reply.status_code, "retry-after" in reply.headers) for reply in replies] == [(503, True)] * 5
    assert newcomer.redeem(code).status_code == 200
    assert all(is_served(each, worker) for each in (agent, newcomer) for worker in cluster.workers)
    assert agent.refresh().status_code == 200


def test_a_worker_is_killed_in_mid_flow_and_starts_again(store, first, second):
    agent, newcomer = connected(first), Agent(first.http)
    page = newcomer.page()
    address = store.replace("+psycopg", "")
    with ThreadPoolExecutor() as pool, psycopg.connect(address) as blocker:
        # The refresh then waits inside its transaction, with the grant changed and the new tokens not yet written.
        blocker.execute("LOCK TABLE toa_tokens IN SHARE MODE")
        refresh = pool.submit(agent.refresh)
        wait_until(lambda: blocker.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        first.kill()
    try:
        assert isinstance(refresh.exception(), httpx2.TransportError)
        agent.http = newcomer.http = second.http
        assert agent.refresh().status_code == 200
        assert newcomer.redeem(consent(page_at(second, page)).answer["code"]).status_code == 200
    finally:
        first.restart()
    assert all(is_served(each, first) for each in (agent, newcomer))


def page_at(worker, page):
    """The browser's next request reaches this worker."""
    worker.http.cookies, page.http = page.http.cookies, worker.http
    page.reply.request.url = page.reply.url.copy_with(port=worker.port)
    return page


def test_the_key_is_rotated_and_all_workers_restart(cluster, first, second):
    agent, newcomer = connected(first), Agent(first.http)
    early_page, late_page = newcomer.page(), newcomer.page()
    first.restart(SHOP_SECRET_KEYS=f"{NEW_KEY} {OLD_KEY}")
    assert newcomer.redeem(consent(early_page).answer["code"]).status_code == 200

    cluster.restart(SHOP_SECRET_KEYS=NEW_KEY)
    refused = consent(late_page)
    assert (refused.status, refused.location) == (403, None)
    assert all(is_served(each, worker) for each in (agent, newcomer) for worker in cluster.workers)
    assert agent.refresh().status_code == 200
    assert is_served(connected(second), first)
