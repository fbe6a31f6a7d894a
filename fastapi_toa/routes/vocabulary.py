"""All the lists of English words that are used to guess what a route, an argument or a field means.

A guess may refuse a call, hide a value or add a note. It may never drop or alter a change that a model asked for.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Credentials. A name ends in one of these, in any case and with any separators. `credentials.py` does the matching.

# What a user signs in with.
PASSWORD_NAMES = ("pass word", "pass wd", "pass phrase", "pass code", "pwd")
# Other secrets, which may be short or contain spaces.
SHORT_SECRET_NAMES = (
    *("private key", "otp", "totp", "cvv", "cvc", "mnemonic", "pw hash", "pass hash"),
    *("recovery code", "backup code", "reset code", "verification code"),
)
# Secrets that have no spaces, and are long or mix letters and digits.
SECRET_NAMES = (
    *("secret", "credential", "basic auth", "api auth", "proxy auth"),
    *("api key", "access key", "signing key", "encryption key", "license key", "master key", "session key"),
)
# These also name ordinary data, so only a long value without spaces counts as a credential.
TOKEN_NAMES = (
    *("token", "authorization", "jwt"),
    *("connection string", "database string", "db string", "auth string", "session string"),
    *("auth header", "auth cookie", "session header", "session cookie"),
)
# What may follow one of those names, as in `password_hash` and `SECRET_KEY_BASE`.
CREDENTIAL_SUFFIXES = _words(
    "hash hashed digest salt value key code header json pem base base64 b64 data encrypted enc plain plaintext "
    "confirm confirmation old new prod production staging dev live"
)
# Abbreviations that count only as a whole word: `nas_pass`, but not `bypass`.
SECRET_ABBREVIATIONS = _words("pass pw pat creds")
# Before "pass" or "key", these make the name a credential's: `db_pass`, `openai_key`.
PASS_OWNERS = _words(
    "db database sql pg postgres mongo redis rabbitmq smtp imap mail ftp ssh ldap proxy vpn wifi admin root user login "
    "auth keystore"
)
KEY_OWNERS = _words(
    "auth app application client consumer account subscription service role admin server shared ssh ssl tls hmac aes "
    "fernet crypto webhook deploy openai anthropic gemini groq mistral google azure aws stripe sendgrid mailgun"
)
# Before "pass" or "key", these make the name ordinary, also in capitals: `BOARDING_PASS`, `PUBLIC_KEY`.
ORDINARY_QUALIFIERS = _words(
    "boarding day season annual monthly bus rail ski gate guest visitor parking event vip mountain first second last "
    "next render test qa qc public pub publishable site primary foreign sort partition cache idempotency object routing"
)
# A name that starts with one of these is a flag, such as `has_password`.
FLAG_WORDS = _words("has is needs requires uses")
# Secret when a user types it, but too often ordinary data to hide in a result.
SECRET_INPUT_WORDS = _words("pin")
# Under these, as under a credential's name, stars alone or an ellipsis are the app's own mask.
OFTEN_MASKED_WORDS = _words("key keys pin ssn cvv iban")

# Directly before "token", these name a position in a list, which is not a credential.
CURSOR_WORDS = _words("next prev previous page paging pagination cursor continuation sync skip delta resume scroll")
# Other endings of the names of cursors, next-page URLs, and the objects that hold them.
CURSOR_NAMES = (
    *("cursor", "continuation", "paging", "pagination", "page info", "scroll id", "starting after", "ending before"),
    *("next page", "prev page", "previous page", "next link", "delta link", "next url", "next key"),
)
# The last words of names that may hold a cursor, or anything else.
POSITION_WORDS = _words("next prev previous after before page offset marker bookmark start since position")

# In a row such as `{"key": "DB_PASS", "value": ...}`: the last word of the name's field, and a word of the value's.
ROW_NAME_WORDS = _words("key k name label field setting option variable var param parameter property header path type")
ROW_VALUE_WORDS = _words("value values val v default current old new before after")
# The last word of the field that lists a table's columns.
COLUMN_LIST_WORDS = _words("columns cols headers header fields keys names")
# The fields that hold one row of such a table.
ROW_LIST_NAMES = _words("values row cells")
# A few words that start with one of these are a caption and not a name, as in "Forgot password".
CAPTION_WORDS = _words("forgot reset change update set enter show create generate rotate revoke invalid wrong expired")
# The last words of a credential's fields that are never secret, and of those that are secret only if they look random.
PUBLIC_FIELD_WORDS = _words(
    "id ids uuid uid name names type types kind title format at on by time date timestamp created updated modified "
    "expires expiry expiration used owner address fingerprint prefix ref"
)
DESCRIPTIVE_FIELD_WORDS = _words(
    "description summary label hint placeholder message msg error errors status state scope scopes permissions role "
    "roles tags user username login email account provider service host port region database bucket project url uri "
    "endpoint path file version algorithm method mode policy strength pattern required enum enabled env environment"
)
# Where a credential could stand, these are a keyword, a type or a message.
NON_VALUES = _words(
    "true false yes no on off 0 1 enabled disabled none null nil undefined str string bytes int number bool boolean "
    "any text secretstr varchar asc desc await new not lambda required optional missing invalid incorrect"
)

# Headers

# Parts of the names of headers that identify the caller.
IDENTITY_HEADER_PARTS = _words(
    "auth cookie key token secret passw credential session cert user email subject principal identity tenant account "
    "org workspace customer client-id role"
)
# Endings of the names of headers that differ between two requests of one caller.
PER_REQUEST_HEADER_ENDINGS = _words(
    "request-id requestid correlation-id correlationid trace trace-id traceid traceparent tracestate baggage "
    "idempotency-key idempotency-token nonce timestamp signature"
)
# Parts of the names of headers by which a dependency checks access.
ACCESS_HEADER_PARTS = _words("auth key token secret session signature")
# The starts of the names of cookies that proxies renew between two requests of one caller.
ROTATING_COOKIE_PREFIXES = (b"AWSALB", b"__cf_bm=")
# Parts of the names of cookies that hold a login.
LOGIN_COOKIE_PARTS = _words("sess sid auth token jwt login remember")

# Wrapped responses, such as `{"code": 0, "data": {...}}`

# The keys under which a wrapper holds the real response.
WRAPPER_KEYS = _words("data result item payload record attributes response body")
# How many wrappers may lie around a response.
MAX_WRAPPER_DEPTH = 3
# The other keys of a wrapper.
WRAPPER_STATUS_KEYS = _words("code status message msg success ok error errors meta type")
# Wrapper keys that a record often has too.
ALSO_RECORD_KEYS = _words("code status type body")
# The fields that identify a record for a user, as `fold` writes them. The best comes first.
NAMING_FIELDS = (
    *("name", "displayname", "fullname", "title", "subject", "label", "filename", "username", "email"),
    *("firstname", "lastname"),
)
# A time with such a name changes by itself, so a yes to a preview does not depend on it. The second list needs "last".
BOOKKEEPING_WORDS = _words("updated update modified changed edited mtime accessed viewed synced touched heartbeat")
BOOKKEEPING_AFTER_LAST = _words("seen used active activity access login visit visited sync")
TIME_FILLER_WORDS = _words("at on time date datetime timestamp ts utc ms")
# The words that a label has in capitals.
ACRONYMS = _words("id url uri api uuid sku ip vat iban pdf csv html json")
# A number whose name ends or starts with one of these is a code, which the view writes with no thousands separator.
CODE_LAST_WORDS = _words(
    "id ids uuid guid pk fk pid uid gid no nr num number numbers code codes year years yr zip zipcode postcode postal "
    "port ports phone mobile tel fax extension sku isbn ean upc gtin barcode pin serial ref reference key version "
    "revision build status by user owner author creator parent customer assignee account"
)
CODE_FIRST_WORDS = _words("id year zip")
# The view shows a number with such a name as a time, if its size fits Unix time. `revenue_to_date` is an amount.
UNIX_TIME_PATTERN = r"(?:.* )?(?:at|timestamp|ts|(?<!to )date)|(?:last |date |time )?(?:created|updated|modified)"

# Readers. A GET and a write are at the same address if they differ only in such a path segment.

READER_SEGMENTS = _words("get read detail")
WRITER_SEGMENTS = _words("update edit modify save delete remove")
# The last word of a field that holds another record, even one that shows no id.
RELATION_WORDS = _words("by user owner author creator parent customer assignee")
# A reader gets a body field with one of these names, since each language may have its own record.
LANGUAGE_NAMES = _words("lang language locale")
# The first word of a body field that is an instruction, and is not stored.
COMMAND_WORDS = _words("add remove append delete")
# The last word of a name that holds a record's id.
ID_WORDS = _words("id uuid guid pk")

# Pagination. The patterns match a name as `fold` writes it.

# Fields that point to the next page, or say whether there is one.
NEXT_PAGE_PATTERN = (
    r"(?:@odata\.)?(?:next|hasnext|hasmore|more|continuation|(?:end|last|after)?cursor|after|(?:total|last|num)?pages"
    r"|lastpage|pagecount|(?:is)?truncated|continue|scrollid|lastid|pagetoken|marker)(?:page)?"
    r"(?:token|cursor|url|uri|link|offset|marker|key|id|number|results|after)?"
)
# Of those, the fields that count pages. The others give the next position, or are true or false.
PAGE_COUNT_PATTERN = r"(?:total|last|num)?pages|lastpage|pagecount"
# Those that may mean something else, such as the request's own cursor. Null in them does not show the end.
WEAK_CURSOR_PATTERN = r"cursor|after|pagetoken|marker|lastid"
TOTAL_PATTERN = (
    r"(?:@odata\.)?(?:total(?:count|items|results|records|rows|elements|hits|size|entries|itemcount)?|count"
    r"|(?:items?|records?|rows?|results?)count)"
)
# Parts of the names of objects beside a list whose total counts that list. `summary.total` may be an amount.
PAGE_INFO_PATTERN = r"pag|meta|info"
TOTAL_HEADER_PATTERN = r"(?:x-)?(?:pagination-|wp-)?total(?:-?(?:count|items|results|records|entries))?"
NEXT_CURSOR_HEADER_PATTERN = r"(?:x-)?(?:pagination-)?next-(?:page-)?(?:cursor|token)|x-cursor"
REQUESTS_LEFT_HEADER_PATTERN = r"(?:x-)?rate-?limit-remaining"

# Arguments, by their part in paging. The first size pattern that matches an argument wins.
PAGE_NUMBER_PATTERN = r"(?:current)?page(?:number|num|no|index)?"
OFFSET_PATTERN = r"(?:page)?offset|skip"
CURSOR_PATTERN = (
    r"(?:next|page|start|after)?cursor|(?:page|starting|start)?after(?:id)?|marker|continue|scrollid"
    r"|(?:next|page|nextpage|continuation|pagination)token|nextpage"
)
PAGE_SIZE_PATTERN = r"page(?:size|limit|length)|(?:items|results|rows)?perpage|limit|max(?:results|items)"
# These are a page's size only beside a position, and if they always have a value. `size=42` may filter shoes.
AMBIGUOUS_SIZE_PATTERN = r"size|count|take|top|first"
# Other arguments that may select a page. Their routes are not followed.
PAGE_HINT_NAMES = _words("p from start")
# The first word of a switch that adds rows, such as `include_archived`.
SWITCH_WORDS = _words("include")
# Words in the name of a field that holds a time.
TIME_WORDS = _words("at date day time timestamp ts created updated start end")
# The start of a table's last row, in lower case, if that row sums the others.
SUM_ROW_PATTERN = r"(?:grand |sub[ -]?)?(?:totals?|sum)\b:?"
# The keys under which a page holds its rows, and words in the names of its other fields.
PAGE_ROWS_KEYS = _words("items data results result records rows entries hits content")
PAGE_WORDS = _words("next cursor page offset limit")

# Routes that a rule leaves out. Each term is singular, and has no separator.

CREDENTIAL_PATH_TERMS = _words(
    "auth oauth login logout password token apikey secret credential mfa totp invite invitation register backup"
)
ACCESS_PATH_TERMS = _words("share shared webhook notification permission")
USER_PATH_TERMS = _words("user account member")
# Words in a path that refer to the caller.
SELF_PATH_TERMS = _words("me self current whoami")
# What follows a collection's path where many records are written at once.
BULK_PATH_TERMS = _words("bulk batch many multiple all")
# In a write's function name or path. Each term is singular, and has no separator.
# With `search=True`, such a write asks the user first.
CONFIRM_TERMS = _words("all sync import restore revoke deactivate clear cleanup")
# A rule leaves such a write out.
CODE_TERMS = _words("execute exec eval shell runcode runpython runscript runsql runcommand")
ACCESS_TERMS = _words("access acl role grant")
WIPE_TERMS = _words("reset purge prune wipe truncate")
# Beside "key", these create one even if the route's effect is not "create".
KEY_MAKING_TERMS = _words("generate regenerate gen rotate renew issue mint make post")
# The optional body fields that a rule does not offer, as `fold` writes them.
ACCESS_FIELDS = _words("accessgrants accesscontrol acl grants permissions")
# Words in a flag that shows secrets, and in a flag that masks them.
SHOWING_WORDS = _words("include show with reveal expose return display export unmask decrypt")
MASKING_WORDS = _words("exclude hide without mask masked redact redacted omit obfuscate strip skip no")

# Guessing from a function's name what the function does

# The verbs that tell a route's effect.
CREATE_VERBS = _words("create add new insert register upload clone copy duplicate fork")
UPDATE_VERBS = _words("update edit modify change set patch put replace rename save upsert")
DELETE_VERBS = _words(
    "delete del remove rm destroy erase drop discard trash purge prune wipe truncate deregister unregister uninstall"
)
ACTION_VERBS = _words(
    "accept activate apply approve archive assign attach cancel check cleanup clear close convert deactivate "
    "decrement deploy detach disable download enable eval exec execute export generate grant import increment invoke "
    "lock login logout mark merge move notify pause pay pin publish refresh refund reject reload resend reset restart "
    "restore resume retry revoke rotate run send start stop submit sync test toggle trigger unarchive undo unlock "
    "unpin unpublish validate verify"
)
# Directly before a create, update or delete verb, these are nouns (`run_delete`) or introduce it (`trigger_update`).
WEAK_VERBS = _words(
    "archive change download execute export filter grant history import list lock pin query refund run search start "
    "submit sync test trigger upload"
)
# These mean a read only as the first word: in `shopping_list`, list is a noun.
READ_VERBS = _words("get read list find fetch retrieve describe preview suggest aggregate average calculate estimate")
# These mean a read as the first or the last word.
READ_WORDS = _words("search filter count query lookup paginate autocomplete counts history stats statistics")
WRITE_WORDS = _words(
    "add apply cancel clear create decrement delete edit execute import increment login mark new purge refresh remove "
    "replace reset save send set token update upsert write"
)
WORDS_BEFORE_VERB = _words("admin api batch bulk")
# A title with only these words does not say what the route acts on.
VAGUE_WORDS = _words(
    "get read list fetch retrieve show find create add update change edit modify set replace patch put post delete "
    "remove destroy all one many by id index root main handler endpoint lambda"
)

# Search

# Everyday verbs, by the effect that a user means. An action has only its own words.
SEARCH_VERBS = {
    "read": _words("get list read fetch show find view see display look lookup browse retrieve count"),
    "create": _words("create add new make post insert"),
    "update": _words("update change edit modify rename move set replace patch put correct fix adjust"),
    "delete": _words("delete remove erase destroy discard trash drop purge wipe clear uninstall"),
}
# Other verbs that a search may start with. An app has an action for such a verb, or else changes a field.
SEARCH_ACTIONS = (ACTION_VERBS - WEAK_VERBS) | _words("archive complete finish pin promote reopen reschedule tick")
# These are verbs only at the start of a search: "shopping list", "blog post".
ALSO_SEARCH_NOUNS = _words("list show view display count post set patch change move fix look trash")
# A search with one of these asks for a list, as a plural does.
LIST_SEARCH_WORDS = _words("list all many count every search browse")
# These only frame a question.
QUESTION_WORDS = _words("how many much what which")
# Words in a route's name or path that do not say what the route is about.
FILLER_WORDS = _words("api v1 v2 v3 id by one new endpoint handler route")
SELF_SEARCH_WORDS = "my me own current user profile"
STOP_WORDS = _words(
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these they this "
    "to was will with"
)

# The response of an app's login route. Names are in snake case.

# The most specific comes first, since a plain `token` may be for something else.
LOGIN_TOKEN_KEYS = (
    "access_token",
    "auth_token",
    "bearer_token",
    "jwt_token",
    "jwt",
    "access",
    "session_token",
    "token",
)
LOGIN_WRAPPER_KEYS = _words("data result payload response tokens auth authorization session user")
LOGIN_SUCCESS_KEYS = _words("success ok status authenticated is_authenticated logged_in")
LOGIN_STATUS_KEYS = _words("status status_code code state result type token_type purpose")
LOGIN_INSTRUCTION_KEYS = _words("message msg detail step next next_step action scope")
SECOND_STEP_PATTERN = (
    "mfa|2_?fa|tfa|[th]?otp|(?:two|second|multi)_?(?:factor|step)|challenge|verification|webauthn|pre_?auth"
    "|code_(?:sent|required)|enter_(?:the_|your_)?code"
)
STEP_REQUIRED_PATTERN = "required?|requires|needs?|needed|pending"
STEP_PASSED_PATTERN = "verified|passed|completed?|satisfied"
STEP_NOT_NEEDED_PATTERN = "disabled|none|off|false|not_required|not_enabled"
LOGIN_FAILED_PATTERN = "error|fail|failed|failure|denied|invalid|unauthorized|csrf|xsrf"
