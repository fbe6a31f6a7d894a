"""Rewrites a regular expression in the syntax that every host can compile."""

import re

_TOKEN = re.compile(
    r"""
      (?P<set> \[ \^?+ \]?+ (?: \\. | [^\\\]] )*+ \] )
    | (?P<escape> \\ (?: x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | b\{ | . ) )
    | (?P<group> \( (?: \?: | \?P?<\w+> | \? )? )
    | (?P<repeat> (?: [*+?] | \{ [\d\s,]+ \} ) [?+]? )
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_SET = re.compile(r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)|\]", re.DOTALL)
# Rust reads these as nested sets and operations on sets, and JavaScript as plain characters.
_SET_OPERATION = re.compile(r"\\.|(\[|--|&&|~~|\|\|)", re.DOTALL)
_SHARED_ESCAPE = re.compile(r"\\([dDwWsSbBnrtfv^$\\.*+?()\[\]{}|/]|x..|u(?![dD][89a-fA-F])....)")
_SHARED_REPEAT = re.compile(r"([*+?]|\{[0-9]+(,[0-9]*)?\})\??")
_ANCHORS = {r"\A": "^", r"\Z": "$", r"\z": "$"}


def portable_pattern(pattern: str) -> str | None:
    """Rewrites a Python or Pydantic regular expression so that hosts can compile it. None if that is impossible.

    The result uses the syntax that JavaScript's Unicode mode and Python share, without look-arounds or back-references.
    """
    try:
        rewritten = _TOKEN.sub(_rewrite_token, pattern)
        # Python rejects the remaining mistakes, as JavaScript does: `^*`, `[z-a]`, `[\w-.]`, an open bracket.
        re.compile(rewritten)
    except (re.error, OverflowError):
        return None
    return rewritten


def _rewrite_token(token: re.Match[str]) -> str:
    text = token[0]
    match token.lastgroup:
        case "set":
            return _rewrite_set(text)
        case "escape":
            return _ANCHORS.get(text) or _rewrite_escape(text)
        case "group":
            if text == "(?":
                raise re.error("a look-around, a flag or another extension")
            return "(?:" if text == "(?:" else "("
        case "repeat":
            text = text.replace("{,", "{0,")
            if not _SHARED_REPEAT.fullmatch(text):
                raise re.error("a possessive or oddly written repeat")
            return text
    if text == "[":
        raise re.error("a set that never ends")
    return f"\\{text}" if text in "]{}" else text


def _rewrite_set(text: str) -> str:
    members = _IN_SET.sub(_rewrite_set_member, text[1:-1])
    if any(_SET_OPERATION.findall(members)):
        raise re.error("an operation on sets")
    return f"[{members}]"


def _rewrite_set_member(match: re.Match[str]) -> str:
    text = match[0]
    if text == "]":
        return r"\]"
    if text == r"\-":
        return text
    return text[1] if text in (r"\<", r"\>") else _rewrite_escape(text)


def _rewrite_escape(text: str) -> str:
    if _SHARED_ESCAPE.fullmatch(text):
        return text
    # Rust reads `\<` and `\>` as the edges of a word, and Python as themselves.
    if text[1].isalnum() or text[1] in "<>":
        raise re.error("an escape that only some engines know")
    return text[1]
