"""What counts as a credential, and what is ordinary data."""

import json
from typing import Literal

import pytest
from fastapi.responses import JSONResponse, PlainTextResponse
from hypothesis import given, settings
from hypothesis import strategies as st

from fastapi_toa import tool
from fastapi_toa.redact import mask
from fastapi_toa.redact.known import KnownSecret
from fastapi_toa.redact.mask import Masker
from fastapi_toa.values.walk import walk_value
from tests.redact import samples
from tests.redact.samples import shown, stored
from tests.redact.test_secrets import Echo, raw
from tests.support.wire import serve


@pytest.fixture(scope="module")
def echo():
    return Echo()


@pytest.mark.parametrize("sample", samples.SECRET_TEXTS + samples.ORDINARY_TEXTS)
def test_text(echo, sample):
    assert echo({"note": stored(sample)}) == {"note": shown(sample)}
    assert echo(PlainTextResponse(stored(sample))) == shown(sample)
    assert echo(JSONResponse({"detail": {"note": stored(sample)}}, 409))["body"]["detail"] == {"note": shown(sample)}


@pytest.mark.parametrize("sample", samples.SECRET_VALUES + samples.ORDINARY_VALUES, ids=json.dumps)
def test_json(echo, sample):
    assert echo({"a": stored(sample)}) == {"a": shown(sample)}
    assert echo({"a": json.dumps(stored(sample), indent=1)}) == {"a": json.dumps(shown(sample), indent=1)}


@pytest.mark.parametrize("sample", samples.TABLES)
def test_csv(echo, sample):
    assert echo(raw(stored(sample), "text/csv")) == shown(sample)


def test_an_enums_value_beside_a_credentials_name_stays(app):
    @app.get("/methods")
    @tool
    def methods() -> list[list[Literal["password", "passkey"]]]:
        return [["password", "passkey"]]

    assert serve(app).tool("methods").value == [["password", "passkey"]]


def test_reveal_names_a_rows_value_or_a_column():
    rows = {"env": [{"key": "DB_PASS", "value": "a"}]}
    assert Echo(reveal=["env.value"])(rows) == rows
    assert Echo(reveal=["pwd"])(raw("pwd,password\na,b\n", "text/csv")) == "pwd,password\na,[hidden]\n"


@pytest.mark.parametrize("secret", ["A note, with a line.\n" * 7000 + "End", "a" + "\\\\-" * 60 + "z"], ids=len)
def test_a_long_or_awkward_secret_that_an_error_repeats(secret):
    escaped = json.dumps(secret)[1:-1]
    near_miss = escaped[:-1] + "!"
    assert Masker().error([f"({secret})", f"({escaped})", near_miss], [secret]) == ["([hidden])"] * 2 + [near_miss]


NAMES = ["password", "DB_PASS", "api key", "api/key", "ACME_KEY", "token", "pat", "secrets", "--password", "cursor"]
NAMES += ["key", "name", "Name ", "value", "values", "columns", "a"]
MARKS = [
    *"=:\"'\\ \t\n\r,;|&?<>[]{}*`é\U000e0041",
    ": ",
    " = ",
    "=>",
    "%3D",
    "%5D",
    "%20",
    "://",
    "@",
    "</",
    "\\n",
    "b",
]
SECRETS = ["hunter2", "letmein", samples.TOKEN, samples.SIGNED, samples.KEYS[0], samples.HASHES[0], "sent-by/us"]
words = st.sampled_from(NAMES + SECRETS)
gaps = st.lists(st.sampled_from(MARKS), max_size=3).map("".join)
texts = st.one_of(
    words,
    st.lists(st.tuples(gaps, words, gaps).map("".join), max_size=4).map("".join),
    st.sampled_from(stored(samples.SECRET_TEXTS)),
)
values = st.recursive(
    st.one_of(texts, st.none(), st.sampled_from(stored(samples.SECRET_VALUES))),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=6,
)


def shape(value):
    return [(len(location), type(part)) for location, part in walk_value(value)]


@settings(max_examples=1500)
@given(values, st.booleans(), st.sampled_from([None, "\t"]))
def test_the_quick_test_misses_nothing_and_masking_keeps_the_shape(value, ensure_ascii, indent):
    masker = Masker([KnownSecret("sent-by/us")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mask, "_may_hold_credential", lambda text: True)
        thorough = masker.value(value)
    assert masker.value(value) == thorough
    assert shape(thorough) == shape(value)
    assert thorough == value or masker.may_change(json.dumps(value, ensure_ascii=ensure_ascii, indent=indent))


def test_the_quick_test_clears_an_ordinary_record():
    record = {"key": "a", "value": "b", "sort_key": "c", "max_tokens": 5, "has_password": True, "password": None}
    record |= {"title": "Reset your password", "url": "https://shop.example/task-management-for-teams?a=b"}
    assert not Masker().may_change(json.dumps([record, record]))
