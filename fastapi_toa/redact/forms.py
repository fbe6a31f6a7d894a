"""Finds credentials that have a well-known form, whatever their name: keys, hashes, JWTs and passwords in URLs."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator

from ..routes.credentials import looks_random

# The start and the end of a secret in a text.
Span = tuple[int, int]

# Prefixes that only a vendor's key has.
_KEY_PREFIX = (
    r"(?:sk-(?:proj|ant|svcacct|admin|or|lf)-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|gl(?:pat|dt|rt|ptt|oas|cbt)-"
    r"|xox[abeoprs]-|xapp-[0-9]-|shp(?:at|ca|pa|ss)_|do[opr]_v1_|pypi-AgE|GOCSPX-|ya29\.|AGE-SECRET-KEY-|sq0(?:atp|csp)-"
    r"|xkeysib-|PMAK-|ATATT3|dckr_pat_|lin_api_|sb_secret_)"
)
# Prefixes that ordinary names have too, such as `sk-learn` and `hf_hub_download`. The rest must look random.
_SHORT_KEY_PREFIX = (
    r"(?:sk[-_]|github_pat_|hf_|npm_|gsk_|xai-|pplx-|r8_|tvly-|nvapi-|ntn_|sbp_|glsa_|glc_|lsv2_|pcsk_|sntry[su]_"
    r"|pscale_|rubygems_|tskey-|hv[sb]\.|SG\.|dp\.(?:pt|st|sa)\.)"
)
_FIXED_LENGTH_KEY = r"(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{35}|dapi[a-f0-9]{32})"
_KEY_CHARACTER = r"[A-Za-z0-9_.-]"
# The formats of crypt, Django, Werkzeug, PostgreSQL and LDAP.
_HASH_PREFIX = (
    r"(?:\$(?:2[abxy]?|[1567yPHS]|apr1|argon2(?:id|i|d)|scrypt|bcrypt-sha256|pbkdf2(?:-sha[0-9]+)?)\$"
    r"|(?:pbkdf2|scrypt|bcrypt|argon2|SCRAM-SHA-256)[a-z0-9_:]{0,24}\$|\{S?SHA[0-9]{0,3}\})"
)
_PEM_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_JWT_START = "(?:eyJ|eyAi|ewo|ew0K)"

# Matches any text, or its JSON, in which this module finds something.
FORM_HINT = (
    rf"(?:^|[^A-Za-z0-9_-]|\\[a-z]|\\u[0-9A-Fa-f]{{4}}|%[0-9A-Fa-f]{{2}})"
    rf"(?:(?:{_KEY_PREFIX}|{_SHORT_KEY_PREFIX}){_KEY_CHARACTER}{{12}}|{_FIXED_LENGTH_KEY})"
    rf"|{_HASH_PREFIX}|PRIVATE KEY(?: BLOCK)?-----|{_JWT_START}[A-Za-z0-9_-]*\."
    r"""|:\\*/\\*/[^/ :"]*:[^ "<>]+@"""
)

# Each pattern takes a whole run of characters even if the run is no secret, so that no run is scanned twice.
_KEY = re.compile(
    rf"""(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?:
        {_KEY_PREFIX}{_KEY_CHARACTER}{{11,}}[\w-]
        | {_FIXED_LENGTH_KEY}(?![A-Za-z0-9])
        | {_SHORT_KEY_PREFIX}(?P<rest>{_KEY_CHARACTER}{{15,}}[\w-])
    )""",
    re.VERBOSE | re.ASCII,
)
_HASH = re.compile(rf"{_HASH_PREFIX}(?P<rest>(?:[\w./+=$:-]|,(?=[a-z]=)|\\++/){{20,}}+)", re.ASCII)
# A key that was cut short has no last line.
_PEM = re.compile(
    rf"-----BEGIN {_PEM_LABEL}(?:(?P<body>(?:[^-]++|-(?!----))*+)-----END {_PEM_LABEL}"
    r"|(?:(?:\s|\\++[rn])*+[A-Za-z0-9+/=]{16,}+)++)"
)
_JWT = re.compile(rf"({_JWT_START}[\w-]*+)(\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?)?", re.ASCII)
_URL_PASSWORD = re.compile(
    r""":\\*+/\\*+/[\w.~%+$!*={}-]{0,256}+
    (?:@[\w.-]{1,256}+(?=:[^\s/@]{1,512}+@))?             # The user's name may be an email address.
    :(?!\d{1,5}(?:[/?\#,;)\]|\\]|[^\x00-\x7f]))           # A port.
    (?!\$\{|\{[^@\s]{0,100}\}[@/]|\$[A-Z_]++[@/]|%s@|%\(|port/)  # A placeholder.
    (?P<password>[^\s"<>@]{1,512}+(?:@[^\s"<>@/?\#,]{0,512}+(?=@))*+)(?=@(?!sha256:))""",
    re.VERBOSE,
)


def form_spans(text: str) -> Iterator[Span]:
    """Yields each vendor's key, password hash, PEM private key and URL's password."""
    for pattern in (_KEY, _HASH):
        for match in pattern.finditer(text):
            if match["rest"] is None or looks_random(match["rest"]):
                yield match.span()
    for match in _PEM.finditer(text):
        # Source code may mention the first and the last line, with quotes and no key between them.
        body = match["body"] or ""
        if looks_random(body) or not ('"' in body or "'" in body):
            yield match.span()
    for match in _URL_PASSWORD.finditer(text):
        yield match.span("password")


def jwt_spans(text: str) -> Iterator[Span]:
    """Yields each match that starts a word or has a JSON header. `surveyJson.page.title` matches, but does neither."""
    for match in _JWT.finditer(text):
        if match[2] is None:
            continue
        begins_word = match[1].startswith("eyJ") and not text[match.start() - 1 : match.start()].isalpha()
        if begins_word or b'":' in urlsafe_b64decode(match[1][: len(match[1]) // 4 * 4]):
            yield match.span()
