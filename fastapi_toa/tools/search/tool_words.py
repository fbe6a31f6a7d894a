"""The words by which a search finds a tool."""

import re
from typing import NamedTuple

from ...routes import vocabulary
from ...routes.operation import Operation
from ...schema.choices import choices_of
from ...schema.walk import Schema
from .words import is_plural, words_in

_VERBS = frozenset().union(*vocabulary.SEARCH_VERBS.values())


class ToolWords(NamedTuple):
    """The words of one tool, not yet stemmed."""

    # From its name, path and title.
    names: list[str]
    tags: list[str]
    prose: list[str]
    # From the names of its arguments and models, without duplicates.
    schema: list[str]
    # The nouns of its path, and those of the last segment that has any, which say what the route is about.
    path: list[str]
    subject: list[str]
    is_list: bool


def tool_words(operation: Operation) -> ToolWords:
    tool, signature = operation.tool, operation.signature
    assert tool is not None
    names = [name for name in signature.by_tool_name if name not in tool.fixed and name not in tool.withheld]
    if signature.body:
        names += _model_names(signature.body.schema | {"$defs": signature.definitions})
    names += _model_names(operation.output.schema)
    literal_path = re.sub(r"\{.*?\}", "", operation.path)
    segments = list(filter(None, map(_nouns, literal_path.split("/"))))
    subject = segments[-1] if segments else []
    self_words = vocabulary.SELF_SEARCH_WORDS if len(subject) == 1 and subject[0] in vocabulary.SELF_PATH_TERMS else ""
    return ToolWords(
        names=words_in(f"{tool.name} {operation.path} {tool.title}"),
        tags=words_in(" ".join(operation.tags)),
        prose=words_in(f"{tool.description} {self_words}"),
        schema=list(dict.fromkeys(words_in(" ".join(names)))),
        path=[word for segment in segments for word in segment],
        subject=subject,
        is_list=operation.read_only and _is_list(operation, subject),
    )


def _nouns(text: str) -> list[str]:
    words = words_in(text)
    if words and words[0] in _VERBS:
        del words[0]
    return [word for word in words if word not in vocabulary.FILLER_WORDS and word not in vocabulary.STOP_WORDS]


def _is_list(operation: Operation, subject: list[str]) -> bool:
    title = words_in(operation.title)
    if operation.output.schema.get("type") == "array" or title[:1] == ["list"]:
        return True
    return not operation.path.rstrip("/").endswith("}") and any(map(is_plural, (*subject[-1:], *title[-1:])))


def _model_names(schema: Schema) -> list[str]:
    """Returns the titles of the top-level models, and of those one level down, as in a wrapper or a page."""

    def models(node: Schema) -> list[Schema]:
        choices = choices_of(node, schema.get("$defs", {}), through_lists=True)
        return [choice for choice in choices if "properties" in choice]

    top = models(schema)
    inner = models({"anyOf": [field for model in top for field in model["properties"].values()]})
    return [str(model.get("title", "")) for model in (*top, *inner)]
