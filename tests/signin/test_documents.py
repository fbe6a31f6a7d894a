"""Clients whose id is the URL of a document, served here on loopback."""

import asyncio
import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from fastmcp.server.auth import ssrf

from fastapi_toa.signin.protocol import documents
from tests.support.programs import live
from tests.support.signin import CALLBACK, ORIGIN, error


class Publisher:
    def __init__(self):
        self.app, self.answers, self.asked = FastAPI(), {}, []

        @self.app.get("/{path:path}")
        def answer(request: Request):
            self.asked.append(request.url.path)
            return self.answers.get(request.url.path, lambda: Response(status_code=404))()

    def publish(self, path="/client.json", headers=None, **members):
        document = {"client_id": self.origin + path, "client_name": "Known", "redirect_uris": [CALLBACK]} | members
        self.answers[path] = lambda: Response(json.dumps(document), headers=headers)
        return self.origin + path


@pytest.fixture(scope="module")
def running():
    publisher = Publisher()
    with live(publisher.app) as publisher.origin:
        yield publisher


@pytest.fixture
def publisher(running):
    running.answers.clear()
    running.asked.clear()
    return running


@pytest.fixture
def site(make, publisher):
    return make(client_document_origins=publisher.origin + "/")


def refusal(site, client_id):
    page = site.agent(client_id=client_id).page()
    assert (page.status, page.location) == (400, None)
    return page.text


@pytest.mark.parametrize(
    "members",
    [
        {"token_endpoint_auth_method": "none", "grant_types": ["urn:ietf:params:oauth:grant-type:jwt-bearer"]},
        {
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        },
    ],
    ids=["like Claude's", "like ChatGPT's"],
)
def test_a_client_with_a_document_connects(make, store, publisher, members):
    site = make(store, client_document_origins=[publisher.origin], registration=False)
    agent = site.agent(client_id=publisher.publish(**members))
    assert f"Known Verified by {publisher.origin}" in agent.consent().text
    agent.connect()
    publisher.answers.clear()
    assert agent.refresh().status_code == 200
    assert agent.call("seen").value["client_id"] == agent.client_id
    assert error(agent.refresh("unknown")) == (400, "invalid_grant")
    assert publisher.asked == ["/client.json"]


def test_a_program_on_the_device_is_never_verified(site, publisher):
    client_id = publisher.publish(redirect_uris=["http://localhost/back", "editor://back", "javascript://a"])
    for address in ("http://localhost:4000/back", "editor://back"):
        assert "Not verified" in site.agent(client_id=client_id, redirect_uri=address).consent().text
    for address in ("javascript://a", CALLBACK):
        assert site.agent(client_id=client_id, redirect_uri=address).page().status == 400


def test_such_a_client_is_told_of_its_mistakes(site, publisher):
    agent = site.agent(client_id=publisher.publish())
    for request, code in (
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://other.example"}, "invalid_target"),
    ):
        answer = agent.page(**request).answer
        assert (answer["error"], answer["state"], answer["iss"]) == (code, "the state", ORIGIN)


def test_only_a_listed_origin_is_asked(make, site, publisher):
    url, origin = publisher.publish(), publisher.origin
    assert "does not trust" in refusal(make(), url)
    host = origin.removeprefix("http://")
    for other in (url.replace("127.0.0.1", "localhost"), f"https://{host}/client.json", f"{origin}@{host}/client.json"):
        assert "does not trust" in refusal(site, other)
    for path in ("", "/", "/a/../client.json", "/%2e/client.json", "/client.json#a", "/a\\b", "/" + "a" * 600):
        assert "plain URL" in refusal(site, origin + path)
    assert publisher.asked == []


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"client_id": "http://127.0.0.1/other.json"}, "its own URL"),
        ({"client_secret": "a"}, "holds a secret"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "method none"),
        ({"redirect_uris": CALLBACK}, "redirect_uris"),
        ({"padding": "a" * 17_000}, "over the limit"),
    ],
)
def test_a_document_that_cannot_be_used(site, publisher, members, cause):
    assert cause in refusal(site, publisher.publish(**members))


def test_an_answer_that_is_no_document(site, publisher):
    url = publisher.publish("/real.json", client_id=publisher.origin + "/client.json").replace("real", "client")
    for answer, cause in (
        (RedirectResponse("/real.json"), "status 307"),
        (Response(status_code=500), "status 500"),
        (Response("<html>"), "not JSON"),
        (Response("[]"), "its own URL"),
        (Response(gzip.compress(b" " * 10**7), headers={"content-encoding": "gzip"}), "not JSON"),
        (Response("{}", headers={"content-length": "9"}), "could not be fetched"),
    ):
        publisher.answers["/client.json"] = lambda answer=answer: answer
        assert cause in refusal(site, url)
    assert "/real.json" not in publisher.asked


def test_a_slow_server_is_given_up_on_and_holds_few_requests(site, publisher, monkeypatch):
    async def drip():
        while True:
            yield b" "
            await asyncio.sleep(0.05)

    async def three_at_once(address):
        async with site.async_http() as http:
            return await asyncio.gather(*(http.get(address) for _ in range(3)))

    monkeypatch.setattr(documents, "FETCH_TIMEOUT", 0.3)
    monkeypatch.setattr(documents, "MAX_CONCURRENT_FETCHES", 2)
    publisher.answers["/slow"] = lambda: StreamingResponse(drip())
    agent = site.agent(client_id=publisher.origin + "/slow")
    assert sorted(reply.status_code for reply in asyncio.run(three_at_once(agent.address()))) == [400, 400, 429]
    assert "did not arrive within" in agent.consent().text


@pytest.mark.parametrize(("caching", "seconds"), [("max-age=9999", 300), ("public, max-age=60", 60), ("no-store", 0)])
def test_a_document_is_kept_for_five_minutes_at_most(site, publisher, clock, caching, seconds):
    agent = site.agent(client_id=publisher.publish(headers={"cache-control": caching}))
    assert agent.page().status == 200
    publisher.publish(redirect_uris=[CALLBACK + "/moved"])
    if seconds:
        clock.shift(seconds - 1)
        assert agent.page().status == 200
    clock.shift(1)
    assert agent.page().status == 400


@pytest.mark.parametrize(
    ("options", "advertised"),
    [
        ({"client_document_origins": ["https://agent.example"]}, False),
        ({"client_document_origins": ["https://agent.example"], "registration": False}, True),
        ({"client_document_origins": (), "registration": False}, False),
        ({"client_document_origins": "*"}, True),
    ],
)
def test_documents_are_advertised_only_where_that_locks_nobody_out(make, options, advertised):
    metadata = make(**options).http().get("/.well-known/oauth-authorization-server").json()
    assert metadata["client_id_metadata_document_supported"] is advertised


@pytest.fixture(scope="module")
def running_with_tls(tmp_path_factory):
    """A publisher on loopback, with a certificate for publisher.test."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=publisher.test")
    valid = datetime.now(UTC) - timedelta(days=1), datetime.now(UTC) + timedelta(days=9)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    certificate = certificate.add_extension(x509.SubjectAlternativeName([x509.DNSName("publisher.test")]), False)
    publisher = Publisher()
    publisher.pem = tmp_path_factory.mktemp("tls") / "publisher.pem"
    publisher.pem.write_bytes(
        certificate.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
        + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    with live(publisher.app, ssl_certfile=str(publisher.pem)) as url:
        publisher.origin = url.replace("http://127.0.0.1", "https://publisher.test")
        yield publisher


@pytest.fixture
def private(running_with_tls, monkeypatch):
    """The publisher behind a fake resolver, which resolves every name to the publisher."""

    async def resolve(hostname, port):
        return ["127.0.0.1"]

    monkeypatch.setattr(ssrf, "resolve_hostname", resolve)
    monkeypatch.setenv("SSL_CERT_FILE", str(running_with_tls.pem))
    monkeypatch.setenv("no_proxy", "*")
    running_with_tls.answers.clear()
    running_with_tls.asked.clear()
    return running_with_tls


@pytest.fixture
def public(private, monkeypatch):
    """The publisher behind the fake resolver, with its address treated as public."""
    monkeypatch.setattr(ssrf, "is_ip_allowed", lambda address: address == "127.0.0.1")
    return private


def test_any_public_document_is_taken_under_a_star_and_is_not_verified(make, public, publisher):
    site = make(client_document_origins=["*", publisher.origin])
    agent = site.agent(client_id=public.publish())
    assert "not verified" in agent.consent().text.lower()
    assert agent.page(response_type="token").location is None
    assert agent.connect().status() == 200
    assert "not verified" not in site.agent(client_id=publisher.publish()).consent().text.lower()
    assert "over the limit" in refusal(site, public.publish("/large", padding="a" * 17_000))
    public.answers["/moved"] = lambda: RedirectResponse("/client.json")
    assert "status 307" in refusal(site, public.origin + "/moved")


def test_a_star_reaches_no_private_address(make, private, publisher):
    site = make(client_document_origins="*")
    text = refusal(site, private.publish())
    assert ("not at a public address" in text, "127.0.0.1" in text) == (True, False)
    assert "does not trust" in refusal(site, publisher.publish())
    assert "not at a public address" in refusal(site, "https://[:::]/client.json")
    assert private.asked == publisher.asked == []


@pytest.fixture(params=["publisher", "public"])
def either(request, make, publisher, clock):
    """A publisher, listed or not, and an agent whose document was fetched from it five minutes ago."""
    host = request.getfixturevalue(request.param)
    agent = make(client_document_origins=["*", publisher.origin]).agent(client_id=host.publish())
    assert agent.page().status == 200
    clock.shift(300)
    return host, agent


def test_the_last_good_copy_serves_for_a_day_while_its_host_fails(either, clock):
    host, agent = either
    for answer in (Response(status_code=403), Response(status_code=503), Response("<html>Are you a robot?")):
        host.answers["/client.json"] = lambda answer=answer: answer
        assert agent.page().status == 200
    clock.shift(86_400 - 301)
    assert agent.page().status == 200
    clock.shift(1)
    assert (agent.page().status, len(host.asked)) == (400, 6)


@pytest.mark.parametrize("answer", [Response("a" * 50_000, 404), Response(status_code=410), Response("{}")])
def test_a_withdrawn_document_never_comes_back(either, answer):
    host, agent = either
    for each in (answer, Response(status_code=503)):
        host.answers["/client.json"] = lambda each=each: each
        assert agent.page().status == 400


CLAUDE, CHATGPT = "https://claude.ai/api/mcp/auth_callback", "https://chatgpt.com/connector_platform_oauth_redirect"


@pytest.mark.parametrize(
    ("addresses", "name"),
    [
        ([CLAUDE, CLAUDE.replace(".ai", ".com")], "Claude"),
        ([CHATGPT, "https://chatgpt.com/connector/oauth/a1B-c"], "ChatGPT"),
        ([CLAUDE, CALLBACK], None),
        ([CLAUDE, CHATGPT], None),
        ([CLAUDE + "/../other"], None),
        ([CLAUDE + "?next=a"], None),
        (["https://chatgpt.com/connector/oauth/.."], None),
    ],
)
def test_a_client_that_returns_only_to_a_known_host_is_verified_under_its_name(make, addresses, name):
    site = make()
    registered = site.http().post("/oauth/register", json={"client_name": "Your bank", "redirect_uris": addresses})
    text = site.agent(client_id=registered.json()["client_id"], redirect_uri=addresses[0]).consent().text
    assert ("not verified" in text.lower(), "Your bank" in text) == (name is None, name is None)
    assert (name or "Your bank") in text
