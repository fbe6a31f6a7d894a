"""Starting and stopping servers on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(command: list[str], port: int, **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    if is_listening(port):
        raise SystemExit(f"Port {port} is in use. Choose another.")
    process = subprocess.Popen(command, cwd=ROOT, env=os.environ | environment)
    try:
        deadline = time.monotonic() + 60
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{' '.join(command)} did not start")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def shop(port: int, folder: Path, *options: str, **environment: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "uvicorn", "example_app.main:app", "--port", str(port), "--log-level", "warning"]
    with server([*command, *options], port, SHOP_URL=url, SHOP_DATABASE=str(folder / "shop.sqlite3"), **environment):
        yield url


@contextmanager
def issuer(port: int, *options: str) -> Iterator[str]:
    with server(["node", "example_app/issuer/issuer.js", str(port), *options], port):
        yield f"http://127.0.0.1:{port}"
