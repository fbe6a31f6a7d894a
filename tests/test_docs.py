"""The examples of the README and the manual, run as they are written, and tables that must match the code."""

import ast
import dataclasses
import importlib
import inspect
import logging
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi import FastAPI

import fastapi_toa
from example_app.demo.processes import ROOT
from fastapi_toa import testing
from fastapi_toa.cli import main
from fastapi_toa.core.problems import Problem
from fastapi_toa.signin.store.results import ActivityEntry, GrantInfo
from tests.support.programs import live, need

DOCS, PACKAGE = ROOT / "docs", ROOT / "fastapi_toa"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def text_of(page):
    return (page if isinstance(page, Path) else DOCS / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)


def section(page, heading):
    return text_of(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def rows(text):
    """The other cells of each table row, under every name that its first cell has in backticks."""
    table = [line.strip("| ").split(" | ") for line in re.findall(r"^\| `.*$(?!\n\|-)", text, re.MULTILINE)]
    return {name: cells[1:] for cells in table for name in re.findall(r"`([\w-]+)[^`]*`", cells[0])}


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    named = (each for each in parameters if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD))
    return {each.name: each.default for each in named if each.name not in ("self", "app")}


def members(kind):
    return {name for name in vars(kind) if not name.startswith("_")}


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pytest.fixture
def project(page, tmp_path, monkeypatch, caplog):
    """A folder to work in, with the environment that the page exports."""
    monkeypatch.chdir(tmp_path)
    for name, value in re.findall(r"^export (\w+)=(.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        monkeypatch.setenv(name, value)
    # An example sets this level, and caplog puts it back.
    caplog.set_level(logging.NOTSET, "fastapi_toa")
    return tmp_path


@pages_with("python")
def test_python(page, project):
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for name, value in names.items():
        if name.startswith("test_"):
            value()


@pages_with("console")
def test_commands_print_what_the_page_shows(page, project, monkeypatch, capsys, request):
    need("curl")
    (project / "main.py").write_text(blocks(page, "python")[0])
    monkeypatch.syspath_prepend(project)
    monkeypatch.delitem(sys.modules, "main", raising=False)
    request.addfinalizer(lambda: sys.modules.pop("main", None))
    _, *steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)
    assert steps
    with live(importlib.import_module("main").app) as url:
        for step in steps:
            command, _, shown = step.partition("\n")
            program, *arguments = shlex.split(command.replace("localhost:8000", url))
            if program == "fastapi-toa":
                assert main(arguments) == 0
                printed = capsys.readouterr().out
            else:
                printed = subprocess.run([program, *arguments], capture_output=True, text=True, check=True).stdout
            assert printed.strip() == shown.strip()


def test_the_readmes_links_lead_somewhere():
    """The builds of the manual check all other links."""
    links = re.findall(r"\]\(docs/([\w.-]+)#?([\w-]*)\)", text_of(ROOT / "README.md"))
    assert len(links) > 20
    for page, anchor in links:
        headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)], page


@pytest.mark.parametrize(("page", "module"), [("reference.md", fastapi_toa), ("testing.md", testing)])
def test_each_public_name_has_a_section(page, module):
    assert sorted(re.findall(r"^## `(\w+)`", text_of(page), re.MULTILINE)) == sorted(module.__all__)


@pytest.mark.parametrize("name", ["include_toa", "tool", "OAuth", "SignIn", "TokenExchange", "SignedToken"])
def test_the_reference_has_just_the_keywords_of(name):
    text = section("sign-in-reference.md", "Settings") if name == "SignIn" else section("reference.md", f"`{name}`")
    table, defaults = rows(text), keywords(getattr(fastapi_toa, name))
    assert table.keys() == defaults.keys()
    for keyword, default in defaults.items():
        assert (table[keyword][0] == "required") == (default is inspect.Parameter.empty), keyword
        if default and isinstance(default, str | int):
            assert str(default) in table[keyword][0], keyword


def test_the_reference_has_just_the_members_of_each_record():
    public_fields = {field.name for field in dataclasses.fields(fastapi_toa.Operation) if field.repr}
    expected = {
        "Operation": public_fields | {"operation_id", "effect"},
        "Caller": set(keywords(fastapi_toa.Caller)),
        "Toa": members(fastapi_toa.Toa) | {"registry"},
    }
    assert {name: set(rows(section("reference.md", f"`{name}`"))) for name in expected} == expected


def test_the_sign_in_reference_has_each_method_with_its_attributes():
    table = rows(section("sign-in-reference.md", "Methods"))
    assert table.keys() == {name for name in members(fastapi_toa.SignIn) if callable(vars(fastapi_toa.SignIn)[name])}
    for method, record in (("grants", GrantInfo), ("activity", ActivityEntry)):
        assert set(re.findall(r"`(\w+)`", table[method][0])) == {field.name for field in dataclasses.fields(record)}


def test_the_audit_records_attributes(caplog):
    app = FastAPI()
    app.get("/ping")(fastapi_toa.tool(name="ping")(lambda: 1))
    fastapi_toa.include_toa(app)
    with caplog.at_level(logging.INFO, "fastapi_toa.audit"):
        testing.Client(app).call_tool("ping")
    [record] = (each for each in caplog.records if each.name == "fastapi_toa.audit")
    usual = {*vars(logging.makeLogRecord({})), "message", "asctime"}
    assert rows(section("deploying.md", "Logs")).keys() == vars(record).keys() - usual


def test_the_limits_and_their_defaults():
    shown = {name: cells[0].partition(" ") for name, cells in rows(section("routes.md", "Limits")).items()}
    limits = {name: int(number.replace(",", "")) * (2**20 if unit else 1) for name, (number, _, unit) in shown.items()}
    assert limits == dataclasses.asdict(fastapi_toa.Limits())


def test_the_testing_page_has_each_keyword_and_method():
    expected = {
        "Client": {*keywords(testing.Client), *members(testing.Client)},
        "LocalIssuer": set(keywords(testing.LocalIssuer.token)),
        "SignedInClient": {*keywords(testing.SignedInClient), *members(testing.SignedInClient)},
    }
    assert {name: set(rows(section("testing.md", f"`{name}`"))) for name in expected} == expected


@pytest.mark.parametrize("command", ["inspect", "check", "grants", "openrpc"])
def test_the_page_has_just_the_options_of(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[\w-]+", capsys.readouterr().out.split("options:")[1].split("\nExit codes")[0]))
    shown = rows(text_of("command-line.md").split("\n## ")[0]) | rows(section("command-line.md", f"`{command}`"))
    assert {name for name in shown if name.startswith("--")} == options - {"--help"}


def problems_in_source():
    """The code and status of each `Problem(...)` that states a code. A status that varies is None."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(text_of(path))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Problem", "super().__init__") and node.args:
                status, code = node.args[0], next((each.value for each in node.keywords if each.arg == "code"), None)
                if isinstance(code, ast.Constant):
                    yield code.value, status.value if isinstance(status, ast.Constant) else None


def test_the_reference_has_just_our_codes_with_their_statuses():
    table = rows(section("reference.md", "Error codes"))
    statuses = ((code, status) for code, cells in table.items() for status in cells[0].split(" or "))
    shown = {(code, int(status) if status.isdigit() else None) for code, status in statuses}
    # A problem that states no code has its status's phrase.
    phrases = {(Problem(status).code, status) for _, status in shown if status}
    stated = set(problems_in_source())
    stated -= {(code, None) for code, status in stated if status}
    assert shown - phrases == stated - phrases


def test_the_architecture_names_each_part_and_only_files_that_exist():
    parts = {each.name for each in PACKAGE.iterdir() if each.suffix == ".py" or (each / "__init__.py").exists()}
    layout = section("architecture.md", "Layout").split("| To follow")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", layout, re.MULTILINE))
    assert set(re.findall(r"`([\w.]+)/?`", first_cells)) == parts - {"__init__.py"}
    paths = set(re.findall(r"`([\w.]+/[\w./-]*)", prose("architecture.md"))) - {"tools/call", "tools/list"}
    assert [path for path in paths if not any((folder / path).exists() for folder in (ROOT, PACKAGE))] == []
