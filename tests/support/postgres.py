"""A real PostgreSQL server on loopback, thrown away afterwards, and two things that may stand before one."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from example_app.demo.processes import ROOT, free_port
from tests.support.programs import need, wait_until


def binaries():
    """The folder that holds `initdb` and `pg_ctl`."""
    folders = [*os.get_exec_path(), ROOT / ".tools/postgres/bin", *Path("/usr/lib/postgresql").glob("*/bin")]
    initdb = shutil.which("initdb", path=os.pathsep.join(map(str, folders)))
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    return Path(initdb).resolve().parent


def unprivileged(folder):
    """Keywords for `subprocess` with which a server that refuses to run as root can use this folder."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    """`stop` and `start` keep the data and the port."""

    def __init__(self, folder):
        self.port = free_port()
        self._binaries = binaries()
        self._folder = folder
        self._as_user = unprivileged(folder)
        self._run("initdb", "--username=toa", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def use_tls(self, certificate, key):
        """Serves TLS from the next start on, and refuses other connections. Both arguments are in PEM format."""
        data = Path(self._folder, "data")
        for name, content in (("server.crt", certificate), ("server.key", key)):
            (data / name).write_bytes(content)
            (data / name).chmod(0o600)
            os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
        (data / "postgresql.auto.conf").write_text("ssl = on\n")
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log", f"{self._folder}/log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @property
    def is_running(self):
        return Path(self._folder, "data", "postmaster.pid").exists()

    def new_database(self, driver="psycopg"):
        """The SQLAlchemy URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"postgresql://toa@127.0.0.1:{self.port}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql+{driver}://toa@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata", f"{self._folder}/data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._as_user)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def postgres():
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="toa-postgres-") as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            if server.is_running:
                server.stop()


@contextmanager
def pgbouncer(server):
    """PgBouncer in transaction mode, which gives each transaction the next of two connections. Yields its port."""
    program, port = need("pgbouncer", "/usr/sbin/pgbouncer"), free_port()
    with tempfile.TemporaryDirectory(prefix="toa-pgbouncer-") as folder:
        Path(folder, "users").write_text('"toa" ""\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "--quiet", "ini"], cwd=folder, **unprivileged(folder)) as process:
            try:
                wait_until(lambda: is_listening(port))
                yield port
            finally:
                process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Proxy:
    """Passes TCP on to a port on loopback, and can go silent as a network does in a failover."""

    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._live, self._is_silent = [self._listener], set(), False
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """Every connection passes nothing from now on, and neither end is told."""
        self._is_silent = True
        self._live.clear()

    def restore(self):
        """New connections work again. The silent ones stay silent."""
        self._is_silent = False

    def close(self):
        for each in self._sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if self._is_silent:
                    continue
                server = socket.create_connection(("127.0.0.1", self._target))
                self._sockets.append(server)
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._live.add(source)
                    threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and source in self._live:
                sink.sendall(data)
            if source in self._live:
                sink.shutdown(socket.SHUT_WR)
