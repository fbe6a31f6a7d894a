"""How the store reaches its database: by a URL as users write it, through a pooler, and from a forked worker."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from psycopg import pq

from example_app.demo.processes import ROOT
from fastapi_toa import ConfigurationError
from tests.support.postgres import pgbouncer, postgres
from tests.support.signin import Site
from tests.support.store import at_port, execute

TABLES_IN = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'toa_%'"
USUAL_OPTIONS = (
    "sslmode=prefer&application_name=shop&connect_timeout=10&keepalives=1&keepalives_idle=30&channel_binding=prefer"
    "&target_session_attrs=read-write&client_encoding=utf8&options=-c%20search_path%3Dagents%20--lock-timeout%3D5s"
)


def can_be_used(site):
    return site.agent(client_id="a").status("toa_at_" + "a" * 43) == 401


@pytest.fixture(scope="module")
def pooler(postgres_server):
    with pgbouncer(postgres_server) as port:
        yield port


@pytest.mark.parametrize("query", ["", USUAL_OPTIONS], ids=["plain", "with options"])
def test_behind_pgbouncer_in_transaction_mode(make, postgres_store, pooler, query):
    url = f"{at_port(postgres_store, pooler)}?{query}"
    workers = [make(url), make(url)]

    def sign_in(number):
        agent = workers[number % 2].connected()
        return agent.refresh().status_code, agent.status()

    assert sign_in(0) == sign_in(1) == (200, 200)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(sign_in, range(2 if query else 10))) == {(200, 200)}
    assert execute(postgres_store, TABLES_IN) == ["agents" if query else "public"]
    # The app gets these same connections, and finds them as they were.
    for _ in range(2):
        left = "SELECT name FROM pg_settings WHERE source = 'session' UNION SELECT name FROM pg_prepared_statements"
        assert set(execute(at_port(postgres_store, pooler), left)) <= {"application_name", "client_encoding"}


def test_the_options_in_a_url_take_effect(make, postgres_store, caplog):
    assert make(f"{postgres_store}?{USUAL_OPTIONS}").connected().status() == 200
    assert "shop" in execute(postgres_store, "SELECT application_name FROM pg_stat_activity")
    assert execute(postgres_store, TABLES_IN) == ["agents"]
    assert can_be_used(make(f"{postgres_store}?ssl=disable&timeout=5&statement_cache_size=0&prepare_threshold=0"))
    # This server has no TLS.
    for demand in (
        "sslmode=require",
        "ssl=require",
        "ssl=true",
        "ssl=true&sslmode=prefer",
        "ssl=false&sslmode=require",
    ):
        caplog.clear()
        assert not can_be_used(make(f"{postgres_store}?{demand}"))
        assert "SSL" in caplog.text


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgres+asyncpg"])
def test_each_spelling_of_postgresql(make, new_store, scheme):
    assert can_be_used(make(new_store("psycopg").replace("postgresql+psycopg", scheme)))


def test_aiosqlite_need_not_be_installed(make, new_store):
    assert can_be_used(make(new_store("sqlite+aiosqlite")))


@pytest.mark.parametrize(
    ("query", "remedy"),
    [
        ("hostaddr=127.0.0.1", "hostaddr=.*psycopg.*as the URL's host"),
        ("service=shop", "service=.*psycopg.*in the URL"),
        ("require_auth=scram-sha-256", "require_auth=.*psycopg"),
        ("requirepeer=postgres", "requirepeer=.*psycopg"),
        ("sslcrldir=/crls", "sslcrldir=.*psycopg"),
        ("oauth_client_secret=hunter2", "oauth_client_secret=.*psycopg"),
        ("channel_binding=require", "channel_binding=.*psycopg.*disable or prefer"),
        ("channel_binding=Require", "channel_binding=.*psycopg"),
        ("gssencmode=require", "gssencmode=.*psycopg"),
        ("sslcertmode=require", "sslcertmode=.*psycopg"),
        ("sslcertmode=disable", "sslcertmode=.*psycopg"),
        ("sslsni=0", "sslsni=.*psycopg"),
        ("min_protocol_version=3.2", "min_protocol_version=.*psycopg"),
        ("jit=off", "options=-cjit%3Dvalue"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("sslmode=required", "sslmode= takes one of"),
    ],
)
def test_a_parameter_that_asyncpg_cannot_honour_is_refused_at_start_up(query, remedy):
    with pytest.raises(ConfigurationError, match=remedy) as refusal:
        Site(f"postgresql+asyncpg://ann:hunter2@127.0.0.1/shop?{query}")
    assert "hunter2" not in str(refusal.value)


def test_with_asyncpg_every_libpq_parameter_works_or_is_refused_at_start_up(make, new_store, postgres_server, tmp_path):
    store = new_store("asyncpg")
    (tmp_path / "passwords").touch(0o600)
    values = {
        "host": "127.0.0.1",
        "port": postgres_server.port,
        "user": "toa",
        "dbname": store.rpartition("/")[2],
        "passfile": tmp_path / "passwords",
        "options": "-cjit%3Doff",
        "sslmode": "prefer",
        "sslnegotiation": "postgres",
        "ssl_min_protocol_version": "TLSv1.2",
        "ssl_max_protocol_version": "TLSv1.3",
        "sslcertmode": "allow",
        "channel_binding": "prefer",
        "gssencmode": "prefer",
        "gsslib": "gssapi",
        "gssdelegation": "0",
        "min_protocol_version": "3.0",
        "target_session_attrs": "primary",
    }
    accepted, refused = [], set()
    for name in (option.keyword.decode() for option in pq.Conninfo.get_defaults()):
        parameter = f"{name}={values.get(name, 1)}"
        try:
            Site(f"{store}?{parameter}")
            accepted.append(parameter)
        except ConfigurationError:
            refused.add(name)
    assert refused >= {"hostaddr", "require_auth"}
    assert not refused & {*values, "password", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslpassword"}
    # With TLS off, asyncpg does not open the certificate files. As in libpq, `dbname` overrides the URL's path.
    assert can_be_used(make(f"{store}_missing?{'&'.join(accepted)}&sslmode=disable"))


def self_signed(host):
    """A certificate for the host and its key, in PEM format."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem), private


def test_with_asyncpg_sslrootcert_system_verifies_the_certificate_and_the_host(make, tmp_path, monkeypatch, caplog):
    certificate, key = self_signed("localhost")
    trusted = tmp_path / "trusted.pem"
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    with postgres() as server:
        by_address = server.new_database("asyncpg") + "?sslrootcert=system"
        by_name = by_address.replace("127.0.0.1", "localhost")
        with server.stopped():
            server.use_tls(certificate, key)
        with pytest.raises(ConfigurationError, match="SSL_CERT_FILE"):
            Site(by_name)

        trusted.write_bytes(self_signed("localhost")[0])
        assert not can_be_used(make(by_name))
        assert "CERTIFICATE_VERIFY_FAILED" in caplog.text

        trusted.write_bytes(certificate)
        assert can_be_used(make(by_name))
        assert can_be_used(make(f"{by_name}&sslmode=verify-full"))
        assert not can_be_used(make(by_address))
        assert "IP address mismatch" in caplog.text


FORKS = """
import os, sys, threading
from tests.support.signin import Site
from tests.support.store import on_statement

agents = [Site(store).connected() for store in sys.argv[1:]]
is_writing = threading.Event()

def dawdle(connection, cursor, statement, *rest):
    if statement.startswith("INSERT INTO toa_tokens"):
        is_writing.set()
        threading.Event().wait(0.3)

with on_statement(dawdle, "after_cursor_execute"):
    writer = threading.Thread(target=agents[0].code)
    writer.start()
    is_writing.wait()
    child = os.fork()
if child:
    assert os.waitpid(child, 0)[1] == 0
print([(agent.connect().status(), agent.refresh().status_code) for agent in agents], flush=True)
for agent in agents:
    agent.call("refund", {"order": "7"})
"""


def test_a_worker_forked_in_the_middle_of_a_write_and_its_parent_both_use_the_store(new_store):
    stores = [*map(new_store, ("sqlite", "psycopg", "asyncpg")), "sqlite://"]
    done = subprocess.run([sys.executable, "-c", FORKS, *stores], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == [str([(200, 200)] * 4)] * 2, done.stderr
    # Neither had a lifespan, and each ended right after its last call.
    assert [execute(store, "SELECT count(*) FROM toa_activity") for store in stores[:3]] == [[2]] * 3
