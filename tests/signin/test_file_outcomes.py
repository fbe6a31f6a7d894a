"""A file link's page says what it wants and what came of it, and allows another try only where nothing was changed."""

import asyncio
import re
from typing import Annotated

import pytest
from fastapi import File, HTTPException, Response, UploadFile
from fastapi.responses import HTMLResponse, RedirectResponse

from fastapi_toa import Limits, tool
from fastapi_toa.core.sealing import Sealer, SecretKeys
from fastapi_toa.signin.store import receipts
from fastapi_toa.testing import RefusedError, SignedInClient
from tests.signin.test_file_calls import press
from tests.signin.test_files import PHOTO, opened, post, with_files
from tests.support.programs import wait_until
from tests.support.signin import PASSWORDS, SECRET_KEY, rows_in, visit
from tests.support.store import execute
from tests.support.wire import Wire, bearer

DAY = 24 * 3600
CAT, DOG = ("file1", ("cat.jpg", b"cat")), ("file1", ("dog.jpg", b"dog"))


@pytest.fixture
def site(make):
    return with_files(make(toa={"search": []}))


def link_for(agent, name="add_photo", /, **arguments):
    return agent.call(name, arguments).problem["url"]


def fetch(url):
    return {"photo": {"upload": url.partition("id=")[2]}}


def raises(status):
    def answer():
        raise HTTPException(status, "see err_code in the log")

    return answer


def status(code):
    return lambda: Response(status_code=code)


def redirect(code):
    return lambda: RedirectResponse("/in", code)


REFUSED, UNKNOWN, RAN = "did not take cat.jpg", "may or may not have kept cat.jpg", "cat.jpg was uploaded"
# Who answers: the route, or middleware before or after the route. Then the answer, and what the page says.
ANSWERS = [
    ("route", raises(415), f"{REFUSED}. What was sent is not of a kind that is accepted. You can try again."),
    ("route", raises(422), REFUSED),
    ("route", status(409), REFUSED),
    ("before", status(429), f"{REFUSED}. There were too many requests in a short time. You can try again in a"),
    ("before", redirect(307), REFUSED),
    ("route", lambda: "x" * 3000, RAN),
    ("route", redirect(303), RAN),
    ("route", lambda: 1 / 0, UNKNOWN),
    ("route", raises(503), UNKNOWN),
    ("route", raises(408), UNKNOWN),
    ("route", redirect(307), UNKNOWN),
    ("before", lambda: HTMLResponse("<p>Sign in"), UNKNOWN),
    ("after", status(429), UNKNOWN),
]


@pytest.mark.parametrize(("who", "answer", "says"), ANSWERS)
def test_only_a_refusal_allows_another_try(make, who, answer, says):
    site, answers, reached = make(toa={"limits": Limits(tool_result_bytes=2000)}), {who: answer}, []

    @site.app.post("/photo")
    @tool
    def add(photo: UploadFile):
        reached.append(photo.filename)
        return answers.pop("route", dict)()

    @site.app.middleware("http")
    async def interfere(request, call_next):
        if request.url.path != "/photo":
            return await call_next(request)
        if "before" in answers:
            return answers.pop("before")()
        response = await call_next(request)
        return answers.pop("after", lambda: response)()

    form = opened(site, link_for(site.connected(), "add"))
    page, may_retry = post(form, CAT).follow(), says.startswith(REFUSED)
    assert says in page.text
    assert (len(page.forms) > 0, re.search(r"err_code|\blog\b", page.text)) == (may_retry, None)
    second_try = post(form, DOG)
    assert (second_try.status, "dog.jpg" in reached) == ((303, True) if may_retry else (409, False))


def test_a_read_that_crashes_can_be_tried_again(make):
    site = make()

    @site.app.post("/scan")
    @tool(read_only=True)
    def scan(photo: UploadFile):
        assert photo.filename == "dog.jpg"

    page = post(opened(site, link_for(site.connected(), "scan")), CAT).follow()
    assert "dog.jpg was uploaded" in post(page, DOG).follow().text


def test_the_model_gets_the_refusal_and_then_the_result(site):
    agent = site.connected()
    url = link_for(agent, id=7)
    page = post(opened(site, url), ("file1", ("a.exe", b"MZ"))).follow()
    result = Wire(agent.http).tool_result("add_photo", fetch(url), headers=bearer(agent.tokens["access_token"]))
    refusal, note = (block["text"] for block in result["content"])
    assert (result["isError"], "Only pictures" in refusal, f"try again at {url}" in note) == (True, True, True)
    post(page, CAT)
    assert agent.call("add_photo", fetch(url)).value == {"size": 3}


def test_an_empty_file_is_not_sent(site):
    agent = site.connected()
    photo, album = opened(site, link_for(agent, id=7)), opened(site, link_for(agent, "add_album"))
    assert "cat.jpg is empty" in post(photo, ("file1", ("cat.jpg", b""))).text
    assert "b.jpg is empty" in post(album, CAT, ("file2", ("a.jpg", b"a")), ("file2", ("b.jpg", b""))).text
    assert asyncio.run(site.sign_in.activity()) == []
    assert "cat.jpg was uploaded" in post(photo, CAT).follow().text
    done = post(album, CAT, ("file2", ("a.jpg", b"a")), ("file2", ("b.jpg", b"b"))).follow().text
    assert ("3 files were uploaded" in done, "cat.jpg a.jpg b.jpg" in done) == (True, True)


def test_a_file_that_was_not_taken_is_named_even_if_it_has_the_same_name_and_size(site):
    form = opened(site, link_for(site.connected(), id=7))
    assert [post(form, CAT).status for _ in range(2)] == [303, 303]
    edited = post(form, ("file1", ("cat.jpg", b"CAT")))
    assert (edited.status, "What you just chose (cat.jpg) was not uploaded" in edited.text) == (409, True)
    denied = form.submit(1, decision="deny")
    assert ("Deny changed nothing" in denied.text, "cat.jpg was uploaded" in denied.text) == (True, True)
    assert len(site.got) == 1


def test_the_page_says_what_kind_of_file_the_route_declares(site):
    encoding = {"scan": {"contentType": "application/pdf, image/*"}}
    form = {"requestBody": {"content": {"multipart/form-data": {"encoding": encoding}}}}
    raw = {"requestBody": {"required": True, "content": {"image/png": {}, "image/jpeg": {}, "image/gif": {}}}}

    @site.app.post("/claims", openapi_extra=form)
    @tool
    def add_claim(
        scan: Annotated[UploadFile, File(title="Your receipt", description="Both <b>sides</b>.")],
        damage_photo: Annotated[UploadFile, File(json_schema_extra={"contentMediaType": "image/png"})],
        other_papers: list[UploadFile],
    ): ...

    site.app.put("/icon", openapi_extra=raw)(tool(name="set_icon")(lambda: None))
    agent = site.connected()
    claim, icon = (opened(site, link_for(agent, name)) for name in ("add_claim", "set_icon"))
    described = "Your receipt Both <b>sides</b>. Choose PDF or any image file. Damage Photo Choose PNG. Other Papers At"
    assert described in claim.text
    assert "File Choose PNG, JPG or GIF." in icon.text
    accepted = re.findall('accept="(.*?)"', claim.reply.text + icon.reply.text)
    assert accepted == ["application/pdf,image/*", "image/png", "image/png,image/jpeg,image/gif"]


@pytest.mark.parametrize(("hide", "id", "is_named"), [([], 7, True), (["name"], 7, False), ([], 8, False)])
def test_the_page_names_the_record_as_the_agent_could_read_it(site, hide, id, is_named):
    downloads = []

    @site.app.get("/orders/{id}")
    @tool(hide=hide)
    def order(id: int):
        if id != 7:
            raise HTTPException(404)
        return {"id": 7, "name": "Two mugs"}

    site.app.get("/orders/{id}/photo")(lambda id: downloads.append(id))
    form = opened(site, link_for(site.connected(), id=id))
    assert ["Two mugs" in page.text for page in (form, post(form, CAT).follow())] == [is_named] * 2
    assert (len(site.got), downloads) == (1, [])


def test_the_button_covers_only_the_preview_that_its_page_showed(make):
    site = with_files(make(), confirm="Add a photo?", preview=True)
    order = {"id": 7, "name": "Two mugs", "total": 5}
    site.app.get("/orders/{id}")(lambda id: order)
    old_form = opened(site, url := link_for(site.connected(), id=7))
    order["total"] = 5000
    assert ([post(old_form, CAT).status for _ in range(2)], site.got) == ([412, 412], [])
    new_form = opened(site, url)
    assert "Total 5 → 5000" in new_form.text
    assert RAN in post(new_form, CAT).follow().text


def test_a_file_is_not_downloaded_to_find_its_name(site):
    downloads = []
    site.app.get("/pages/{page}")(lambda page: downloads.append(page))
    assert (bool(link_for(site.connected(), "add_page", name="a")), downloads) == (True, [])


def test_each_outcome_is_kept_for_30_days_for_its_user_alone(make, store, clock):
    site = with_files(make(store))
    agent = site.connected()
    ran, refused, declined, unused = (link_for(agent, id=7, caption="Tom") for _ in range(4))
    broken = agent.call("export", {"size": 10**6, "breaks": True}).value["url"]
    sent, failed, unsent = (agent.call("export").value["url"] for _ in range(3))
    post(opened(site, ran), CAT)
    post(opened(site, refused), ("file1", ("a.exe", b"MZ")))
    opened(site, declined).submit(1, decision="deny")
    press(opened(site, broken))
    forms = opened(site, sent), opened(site, failed)
    assert press(forms[0]).content == PHOTO
    site.interfere = lambda request: raises(429)()
    assert [form.submit().status for form in forms] == [429, 429]
    site.interfere = lambda request: None
    says = {
        ran: "cat.jpg was uploaded",
        refused: "did not take a.exe What was sent is not of a kind",
        declined: "You denied this",
        unused: "never used Nothing was uploaded",
        sent: "résumé.zip was sent to your browser",
        failed: "Nothing was downloaded There were too many requests",
        broken: "The download broke off",
        unsent: "never used Nothing was downloaded",
    }
    asyncio.run(site.sign_in.revoke("ann"))
    clock.shift(30 * DAY - 1)
    ann, bob = opened(site, ran).http, opened(site, ran, "bob").http
    for url, text in says.items():
        own, other = visit(ann, url), visit(bob, url)
        assert (text in own.text, own.forms) == (True, []), own.text
        assert ("for another account" in other.text, "Helper" in other.text) == (True, False)

    rows, sealer = rows_in(store), Sealer(SecretKeys(SECRET_KEY), "file receipt")
    kept = repr([sealer.open(row.details, seconds=None) for row in rows["toa_file_receipts"]])
    assert (rows["toa_file_links"], "cat.jpg" in kept, "Tom" in kept) == ([], True, False)
    assert "cat.jpg" not in repr(rows)
    clock.shift(2)
    assert "This link was not found" in visit(ann, ran).text
    clock.shift(61)
    wait_until(lambda: visit(ann, ran) and not rows_in(store)["toa_file_receipts"])


class WorkerDied(BaseException):
    """Ends a call with no outcome, as the end of its process would."""


def test_an_upload_that_its_worker_did_not_survive_is_unknown_and_never_repeated(make, store, clock):
    dying, other = with_files(make(store)), with_files(make(store))
    agent = other.connected()
    form = opened(dying, url := link_for(agent, id=7))

    def die(request):
        raise WorkerDied

    dying.interfere = die
    with pytest.raises((WorkerDied, BaseExceptionGroup)):
        post(form, CAT)
    assert "is working on cat.jpg" in opened(other, url).text
    assert "check whether the file was saved" in agent.call("add_photo", fetch(url)).problem["detail"]
    clock.shift(121)
    assert (post(form, CAT, by=other.http(cookies=form.http.cookies)).status, other.got) == (303, [])
    for _ in range(2):
        page = opened(other, url)
        assert (UNKNOWN in page.text, "refresh" in page.reply.text) == (True, False)
        clock.shift(29 * DAY)


def test_an_upload_that_outlasts_its_grant_still_has_its_outcome(make):
    site = make()

    @site.app.post("/photo")
    @tool
    async def add(photo: UploadFile):
        await site.sign_in.revoke("ann")

    url = link_for(site.connected(), "add")
    post(opened(site, url), CAT)
    assert RAN in opened(site, url).text


def test_new_links_push_out_only_the_receipts_of_unused_links(make, store, clock, monkeypatch):
    monkeypatch.setattr(receipts, "MAX_UNUSED_RECEIPTS", 2)
    site = with_files(make(store))
    agent, bobs = site.connected(), link_for(site.connected("bob"), id=7)
    post(opened(site, used := link_for(agent, id=7)), CAT)
    unused = [clock.shift(1) or link_for(agent, id=7) for _ in range(3)]
    kept = {f"{site.issuer}/oauth/file?id={id}" for id in execute(store, "SELECT id FROM toa_file_receipts")}
    assert kept == {bobs, used, *unused[1:]}


def test_the_test_client_is_told_of_an_expired_link(site, clock):
    client = SignedInClient(site.app, "ann", PASSWORDS["ann"])
    with pytest.raises(RefusedError) as asked:
        client.call_tool("add_photo", id=7)
    download = client.call_tool("export")["url"]
    assert client.download(download).content == PHOTO
    clock.shift(601)
    for use in (lambda: client.upload(asked.value.problem["url"], PHOTO), lambda: client.download(download)):
        with pytest.raises(RefusedError, match="has expired") as refused:
            use()
        assert refused.value.code == "not_found"
