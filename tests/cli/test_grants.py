"""`fastapi-toa grants`, on a store that a served app has filled."""

import sys
from datetime import datetime
from typing import Annotated

import pytest
from fastapi import Depends
from fastapi.security import HTTPBearer
from fastapi.testclient import TestClient

from fastapi_toa import tool
from tests.signin.test_tenants import BLUE, RED, WILDCARD, Service
from tests.support.signin import Agent, Site


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/signin.db"


@pytest.fixture
def grants(command):
    """Runs the command on an app of its own, as another process would."""

    def grants(site, *options):
        sys.modules["checked"].app = site.app
        return command("grants", *options)

    return grants


def test_list_and_revoke(store, grants):
    site = Site(store)
    first, second, bobs = site.connected("ann"), site.connected("ann", scope="read"), site.connected("bob")
    listed = grants(Site(store), "--subject", "ann", "--json").json
    assert {each["client_id"]: each["scopes"] for each in listed} == {
        first.client_id: ["read", "write"],
        second.client_id: ["read"],
    }
    assert datetime.fromisoformat(listed[0]["ends_at"]).tzinfo
    assert sorted(line.split()[0] for line in grants(Site(store)).out.splitlines()[1:]) == ["ann", "ann", "bob"]

    assert grants(Site(store), "--revoke", "ann", f"--client={first.client_id}").out == "Revoked 1 grant of ann.\n"
    assert [each.refresh().status_code for each in (first, second)] == [400, 200]
    assert grants(Site(store), "--revoke", "ann", "--json").json == {"revoked": 1}
    assert [each.refresh().status_code for each in (second, bobs)] == [400, 200]
    assert grants(Site(store), "--subject", "ann").out == "There are no active grants.\n"


def test_activity_and_a_callers_text(store, grants):
    site = Site(store)

    @site.app.delete("/notes/{name}")
    @tool
    def erase(name: str): ...

    with site.http() as http:
        agent = Agent(http).connect("ann")
        agent.call("refund", {"order": "order-7"})
        agent.call("erase", {"name": "a\x1b[2J\n\u202eb"})
    out = grants(Site(store), "--activity").out
    assert [line.split()[5:7] for line in out.splitlines()[1:]] == [["erase", "DELETE"], ["refund", "POST"]]
    assert (out.replace("\n", "").isprintable(), "order-7" in out) == (True, False)
    (entry,) = grants(Site(store), "--activity", "--limit", "1", "--json").json
    assert (entry["subject"], entry["tool"], entry["outcome"]) == ("ann", "erase", "ok")
    assert grants(Site(store), "--activity", "--subject", "bob").out == "No writes have been logged.\n"


def test_a_subject_stays_text(store, grants):
    def subject(token: Annotated[str, Depends(HTTPBearer())]):
        return "\x1b]0;x\x07\u202eann"

    Site(store, subject=subject, grantable=None).connected("ann")
    assert grants(Site(store)).out.splitlines()[1].startswith(r"\x1b]0;x\x07\u202eann ")


def test_tenants(store, grants):
    service = Service(store, WILDCARD)
    for origin in (RED, BLUE):
        Agent(TestClient(service.app, base_url=origin, follow_redirects=False)).connect("ann", resource=f"{origin}/mcp")
    for options in ([], ["--resource", "https://example.org/mcp"]):
        refused = grants(Service(store, WILDCARD), "--revoke", "1", *options)
        assert (refused.code, "--resource" in refused.err) == (2, True)
    assert grants(Service(store, WILDCARD), "--revoke", "1", "--resource", f"{RED}/mcp").code == 0
    left = [grants(Service(store, WILDCARD), "--resource", f"{each}/mcp", "--json").json for each in (RED, BLUE)]
    assert list(map(len, left)) == [0, 1]


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("sqlite://", [], "memory"),
        (None, [], "There is no store"),
        (None, ["--revoke", "ann", "--subject", "bob"], "Remove --subject"),
        (None, ["--revoke", "ann", "--client", ""], "--client"),
        (None, ["--limit", "5"], "--activity"),
    ],
)
def test_it_says_why_it_cannot_run(store, grants, tmp_path, url, options, cause):
    result = grants(Site(url or store), *options)
    assert (result.code, cause in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_broken_store_and_an_app_without_sign_in(store, grants, command, tmp_path):
    assert "has no grants" in command("grants").err
    (tmp_path / "signin.db").write_text("no database" * 100)
    result = grants(Site(store))
    assert (result.code, "store failed" in result.err) == (2, True)
