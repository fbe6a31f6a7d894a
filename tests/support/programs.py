"""Real servers and other programs. `scripts/test` installs those that it can."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
import uvicorn

from example_app.demo.processes import ROOT

NODE_FOLDER = ROOT / "tests" / "node"


def skip_without(program):
    pytest.skip(f"{program} is not installed. Install it, or run scripts/test --system-packages")


def need(*names):
    """The path of the first of these programs that is installed."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        skip_without(names[0])
    return path


def need_node(folder=NODE_FOLDER):
    version = subprocess.run([need("node"), "--version"], capture_output=True, text=True, check=True).stdout
    if int(version[1:].split(".")[0]) < 22 or not (folder / "node_modules").is_dir():
        skip_without(f"Node 22 with the packages of {folder.name}/package.json")


def node(*arguments, **options):
    need_node()
    return subprocess.run(["node", *arguments], cwd=NODE_FOLDER, capture_output=True, text=True, timeout=120, **options)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


@contextmanager
def live(app, port=0, **options):
    """An app under uvicorn, in a thread, so that the test can look inside it."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", **options))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive())
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
