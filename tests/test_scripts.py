"""The scripts install system packages only when asked to. Here every installer is a stand-in that logs its call."""

import shutil
import subprocess

import pytest

from example_app.demo.processes import ROOT
from tests.support.programs import need


@pytest.fixture
def run(tmp_path):
    """Runs a script in a copy of the checkout, on a PATH with no Node, Redis or Chromium. Returns what was called."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    programs, log = tmp_path / ".venv" / "bin", tmp_path / "calls"
    programs.mkdir(parents=True)
    for name in ("bash", "cmp", "cp", "dirname", "env", "getconf", "id"):
        (programs / name).symlink_to(need(name))
    for name in ("apt-get", "brew", "dnf", "pip", "python", "sudo"):
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@" >>"{log}"\n')
        (programs / name).chmod(0o755)

    def run(script, *arguments):
        command = [tmp_path / "scripts" / script, *arguments]
        finished = subprocess.run(command, env={"PATH": str(programs)}, capture_output=True, text=True)
        return log.read_text().splitlines(), finished.stderr

    return run


@pytest.mark.parametrize("command", [["test"], ["demo"], ["demo", "--oauth"], ["bench"]], ids=" ".join)
def test_no_system_package_is_installed_by_default(run, command):
    calls, _ = run(*command)
    assert {call.split()[0] for call in calls} <= {"pip", "python"}


def test_the_tests_still_run_and_what_is_missing_is_named(run):
    calls, said = run("test", "-k", "two words")
    assert calls[-1].startswith("python -m pytest")
    assert calls[-1].endswith("-k two words")
    for words in ("Node 22", "Redis", "Chromium", "are skipped", "scripts/test --system-packages"):
        assert words in said


def test_the_flag_installs_them_and_does_not_reach_pytest(run):
    calls, _ = run("test", "-q", "--system-packages")
    assert any(call.endswith("apt-get install -y -qq chromium") for call in calls)
    assert calls[-1].endswith(" -q")
