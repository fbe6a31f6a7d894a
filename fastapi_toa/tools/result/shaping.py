"""The state that all the steps share while they shape one response."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...core import jsontext
from ...core.problems import Problem
from ...invoke.invoker import RouteOutcome
from ...invoke.response import RouteResult
from ...redact.known import MIN_SUBSTRING_SECRET_LENGTH
from ...redact.redactor import Redactor
from ...values.walk import Location, texts_in
from .coverage import Coverage
from .outcome import as_object, free_name, text_block
from .paging import PageInfo
from .plan import ResultPlan

_MAX_ETAG_LENGTH = 500

Links = dict[str, Any]


class CutPage(NamedTuple):
    """The page that was cut from a result."""

    info: PageInfo
    # The location of the page's rows, and that of the route's rows. They differ for groups.
    location: Location
    source: Location
    # The keys that the route's own object has. None if the value is not an object, and so is under `result`.
    own_keys: Container[str] | None
    is_shortened: bool


@dataclass(slots=True, repr=False)
class Shaping:
    """The plan and the redactor for one response, and the links, ETag and note that are sent with its body."""

    plan: ResultPlan
    redactor: Redactor
    links: Links | None = None
    etag: str | None = None
    # Texts for the model, about a `fields` or `pick` that was ignored, and about an edit.
    note: str | None = None
    edit_note: str | None = None
    # The `_page` of a partial result, for a tool that does not send pages.
    page: dict[str, Any] | None = None
    # What the narrowing step found, for the view in the chat.
    coverage: Coverage | None = None
    cut_page: CutPage | None = None

    @property
    def room(self) -> int:
        """The bytes that are left for the body."""
        return self.plan.limit - sum(len(block["text"].encode()) for block in self.extra_blocks())

    def extra_blocks(self) -> list[dict[str, Any]]:
        """The text blocks that follow the body. The links come last, since an image has no member to hold them."""
        blocks = [text_block(note) for note in (self.note, self.edit_note) if note]
        if self.page:
            blocks.append(text_block(jsontext.encode({"_page": self.page}).decode()))
        if self.etag:
            blocks.append(text_block(jsontext.encode({"etag": self.etag}).decode()))
        if self.links:
            blocks.append(text_block(jsontext.encode(self.links).decode()))
        return blocks

    def with_links(self, value: Any) -> Any:
        """The value with `_links`, if there are any."""
        if not self.links:
            return value
        document = as_object(value)
        return document | {free_name("_links", document): self.links}


def start_shaping(response: RouteOutcome, plan: ResultPlan, redactor: Redactor, links: Links | None) -> Shaping:
    """Redacts the links and the ETag, either of which may contain a value that the body hides."""
    shaping = Shaping(plan, redactor)
    if isinstance(response, Problem):
        return shaping
    if links:
        shaping.links = redacted = _redact_headers(links, response, redactor)
        if redacted.get("arguments") != links.get("arguments"):
            # A call with a masked argument would not work.
            del redacted["tool"], redacted["arguments"]
    for name, value in response.headers:
        if name == b"etag" and len(value) <= _MAX_ETAG_LENGTH:
            header = {"etag": value.decode("latin-1")}
            shaping.etag = header["etag"] if _redact_headers(header, response, redactor) == header else None
    return shaping


def _redact_headers(values: dict[str, Any], response: RouteResult, redactor: Redactor) -> dict[str, Any]:
    hidden = []
    if redactor.hider:
        _, removed = redactor.hider.anywhere(response.value)
        hidden = [text for text in texts_in(removed) if len(text) >= MIN_SUBSTRING_SECRET_LENGTH]
    unhidden = {name: redactor.without_hidden_names(value) for name, value in values.items()}
    masked: dict[str, Any] = redactor.masker.error(unhidden, hidden)
    return masked
