"""Run by scripts/check-package, beside a copy of ten_lines.py, with the package installed from a build."""

import socket
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import httpx2
import ten_lines

import fastapi_toa
from fastapi_toa.mcp.result_view.resource import view_resource, view_uri
from fastapi_toa.testing import Client

assert Path(fastapi_toa.__file__).is_relative_to(sys.prefix), "the checkout was imported"
assert Path(fastapi_toa.__file__).with_name("py.typed").exists()
assert (Path(fastapi_toa.__file__).parent / "signin" / "pages" / "templates" / "authorize.html").exists()
assert "function showResult" in view_resource(view_uri()).text
assert not list(metadata.distributions(name="fastmcp")), "FastMCP's client was installed"
assert Client(ten_lines.app).call_tool("double", n=21) == 42

with socket.create_server(("127.0.0.1", 0)) as listener:
    command = [sys.executable, "-m", "uvicorn", "ten_lines:app", "--fd", str(listener.fileno()), "--no-access-log"]
    server = subprocess.Popen([*command, "--log-level", "warning"], pass_fds=[listener.fileno()])
    try:
        http = httpx2.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120)

        def call(path, method, params):
            return http.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()[
                "result"
            ]

        assert call("/rpc", "double.GET", [21]) == 42
        assert call("/mcp", "tools/list", {})["tools"][0]["name"] == "double"
        assert call("/mcp", "tools/call", {"name": "double", "arguments": {"n": 21}})["content"][0]["text"] == "42"
        assert "function showDetail" in http.get("/discovery", headers={"accept": "text/html"}).text
    finally:
        server.terminate()
        server.wait()

table = subprocess.check_output([Path(sys.executable).with_name("fastapi-toa"), "inspect", "ten_lines:app"], text=True)
assert "double.GET" in table
