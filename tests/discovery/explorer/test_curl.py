"""A copied command holds no secret, and gives the page's result when a shell runs it."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from .actions import button, copied, copied_curl, field, open_route, picture, result_of_curl, result_of_run, sign_in
from .bench import ALICE, PASSWORD


def test_secrets_are_masked_at_any_depth_and_become_placeholders(page, bench):
    open_route(page, "Accounts")
    typed = {"password": PASSWORD, "clientSecret": "hush-1", "pin": "987654", "motto": "hush-2"}
    for name, value in typed.items():
        expect(field(page, name)).to_have_attribute("type", "password")
        field(page, name).fill(value)
    expect(field(page, "max_tokens")).to_have_attribute("type", "text")
    field(page, "name").fill("plain")
    page.get_by_title("How to send private_key").select_option("several lines")
    field(page, "helpers").fill('[{"name": "x", "motto": "hush-3"}]')
    field(page, "private_key").fill("hush-4\nhush-5")
    for name in ("helpers", "private_key"):
        expect(field(page, name)).to_have_css("-webkit-text-security", "disc")
    variables = {
        "PASSWORD": PASSWORD,
        "CLIENTSECRET": "hush-1",
        "PIN": "987654",
        "OWNER_MOTTO": "hush-2",
        "HELPERS_0_MOTTO": "hush-3",
        "PRIVATE_KEY": json.dumps("hush-4\nhush-5"),
    }
    page.get_by_text("The request as curl").click()
    expect(page.locator("form.card")).to_contain_text("Set PRIVATE_KEY to the argument private_key, as JSON.")
    picture(page, "secrets")
    command = copied_curl(page)
    button(page, "Edit as JSON").click()
    shown = command + page.content() + page.get_by_label("Arguments as JSON").input_value()
    assert [secret for secret in ("$HOME", "hush", "987654") if secret in shown] == []
    assert copied_curl(page) == command

    result = result_of_run(page)
    assert (result["password"], result["pin"], result["mottos"]) == (PASSWORD, 987654, ["hush-2", "hush-3"])
    for shell in ("sh", "bash"):
        assert result_of_curl(command, shell, **variables) == result


def test_undeclared_secrets_and_text_that_a_shell_would_read(page, bench):
    open_route(page, "Anything")
    body = {"pwd": "hush", "deep": [{"api-key": "hush"}], "text": "$TOKEN $& '\"\\ `id` é\n!", "big": 2**70 + 1}
    body["ACME_KEY"] = "hush"
    field(page, "body").fill(json.dumps(body))
    command = copied_curl(page)
    assert "hush" not in command
    variables = dict.fromkeys(["BODY_PWD", "BODY_DEEP_0_API_KEY", "BODY_ACME_KEY"], "hush")
    assert result_of_run(page) == result_of_curl(command, **variables) == body


def test_a_command_names_an_unset_variable_and_the_token_can_be_copied(page, bench):
    sign_in(page, ALICE)
    open_route(page, "Me")
    command = copied_curl(page)
    expect(page.get_by_text("Set TOKEN to the bearer token.")).to_be_visible()
    with pytest.raises(subprocess.CalledProcessError) as unset:
        result_of_curl(command)
    assert (unset.value.stdout, b"TOKEN: set this variable first" in unset.value.stderr) == (b"", True)
    assert copied(page, page.get_by_title("Copy: Bearer token")) == ALICE
    assert result_of_curl(copied(page, button(page, "Copy with the credential")))["name"] == "alice"


def test_a_query_key_with_any_characters(page, bench):
    key = "a+b=c&d e%41#@é'\"$"
    page.get_by_label("Kind of credential").select_option("Query key")
    page.get_by_label("Credential name").fill("api key")
    sign_in(page, key)
    open_route(page, "Key")
    field(page, "page[size]").fill("5")
    for form in ("Procedure", "Tool"):
        assert result_of_run(page, form) == result_of_curl(copied_curl(page), TOKEN=key) == {"key": key, "size": 5}


def test_a_file_too_long_for_a_command_line(page, bench):
    open_route(page, "Files")
    field(page, "file").set_input_files({"name": "a'b", "mimeType": "text/plain", "buffer": b"x" * 150_000})
    assert result_of_run(page) == result_of_curl(copied_curl(page)) == {"size": 150_000}


def test_with_no_clipboard_the_command_is_shown(page, bench):
    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    button(page, "Copy as curl").click()
    expect(page.get_by_text(f"curl '{bench.url}/rpc'")).to_be_visible()
