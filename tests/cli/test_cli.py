"""The `fastapi-toa` command, on an app in a file."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from fastapi_toa.cli import main

APP = '''
from contextlib import asynccontextmanager
from typing import Annotated, Any
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Query, Request, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from fastapi_toa import tool

print("noise on import")

@asynccontextmanager
async def lifespan(app):
    app.get("/late")(lambda: 1)
    yield {"admin": "root"}

app = FastAPI(lifespan=lifespan)

def admin(request: Request, credentials=Depends(HTTPBearer())):
    if credentials.credentials != request.state.admin:
        raise HTTPException(403)

@app.delete("/things", dependencies=[Security(admin, scopes=["things"])])
@tool
def clear(kind: Annotated[str, Query(description="Which")]):
    """Remove things."""

@app.get("/hidden", include_in_schema=False)
def hidden(): ...
'''
SLOPPY = """
class Tree(BaseModel):
    children: list["Tree"]

@app.post("/sloppy", dependencies=[Depends(lambda x_api_version=Header(None): None)])
@tool
def sloppy(tree: Tree, anything: Annotated[Any, Body()]): ...
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, on a fresh `main.py`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*arguments, source=APP + "app.include_toa(procedures=True)"):
        (tmp_path / "main.py").write_text(source)
        monkeypatch.delitem(sys.modules, "main", raising=False)
        try:
            code = main([*arguments, "--app-dir", str(tmp_path)])
        except SystemExit as error:
            code = error.code
        finally:
            sys.modules.pop("main", None)
        return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

    return run


def test_inspect_as_a_program(tmp_path):
    (tmp_path / "main.py").write_text(APP + "app.include_toa()")
    command = [Path(sys.executable).with_name("fastapi-toa"), "inspect", "main:app"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines() == [
        "METHOD  PATH     PROCEDURE      TOOL   EFFECT  SCOPES  GUARDS",
        "GET     /hidden  -              -      read    -       -",
        "DELETE  /things  things.DELETE  clear  delete  things  admin",
        "",
        "GET /hidden is not served: hidden from OpenAPI",
    ]


def test_a_reader_that_stops_early_is_no_error(tmp_path):
    (tmp_path / "main.py").write_text(APP + "app.include_toa()")
    command = [Path(sys.executable).with_name("fastapi-toa"), "inspect", "main:app"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"noise on import\n", 0)


def test_inspect_previews_an_app_that_has_not_called_include_toa(run):
    result = run("inspect", "main:app", "--json", "--lifespan", source=APP)
    assert "has not called include_toa" in result.stderr
    assert [row["procedure"] for row in json.loads(result.stdout)] == [None, "late.GET", "things.DELETE"]


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        (["--header", "Authorization: Bearer root"], "yes"),
        (["--header", "Authorization: Bearer other"], "no: admin (403)"),
        (["--anonymous"], "no: HTTPBearer (401)"),
    ],
)
def test_inspect_as_a_caller(run, options, verdict):
    lines = run("inspect", "main:app", *options).stdout.splitlines()
    assert next(line for line in lines if line.startswith("DELETE")).endswith(f"admin   {verdict}")


def test_check_passes_a_tidy_app(run):
    result = run("check", "main:app", "--strict")
    assert (result.returncode, result.stdout.endswith("warnings: 0\n")) == (0, True)


def test_check_warns_and_strict_fails(run):
    source = APP + SLOPPY + "app.include_toa(procedures=True)"
    result = run("check", "main:app", "--all", "--max-list-bytes", "100", source=source)
    assert result.returncode == 0
    for warning in (
        "sloppy (POST /sloppy) has no description",
        "arguments with no description: tree, anything",
        "writes and has no guard",
        "has a recursive argument (Tree)",
        "take any value: anything",
        "The tool list is",
        "  clear\n",
    ):
        assert warning in result.stdout
    assert run("check", "main:app", "--strict", source=source).returncode == 1


@pytest.mark.parametrize("mistake", ["tools=['thing.DELETE']", "rpc='rpc'"])
def test_check_fails_on_a_mistake(run, mistake):
    result = run("check", "main:app", source=APP + f"app.include_toa({mistake})")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert f"error: {mistake.partition('=')[0]}=" in result.stderr


def test_openrpc_is_whole_and_stable(run, tmp_path):
    source = APP + SLOPPY + "app.include_toa(procedures=True)"
    printed = run("openrpc", "main:app", source=source).stdout
    assert [method["name"] for method in json.loads(printed)["methods"]] == ["sloppy.POST", "things.DELETE"]
    run("openrpc", "main:app", "-o", "out.json", source=source)
    assert (tmp_path / "out.json").read_text() == printed


@pytest.mark.parametrize(
    ("arguments", "source", "advice"),
    [
        (["main"], APP, "MODULE:APP, such as main:app"),
        (["main.py:app"], APP, "no .py"),
        (["main:api"], APP, "Try main:app"),
        (["main:app"], "import absent_library", "No module named 'absent_library'"),
        (["main:app", "-H", "Bearer x"], APP, "'Name: value'"),
        (["main:app", "--lifespan"], APP.replace('yield {"admin": "root"}', "yield 1 / 0"), "failed to start"),
    ],
    ids=range(6),
)
def test_errors_say_what_to_do(run, arguments, source, advice):
    result = run("inspect", *arguments, source=source)
    assert (result.returncode, advice in result.stderr, result.stdout) == (2, True, "")
