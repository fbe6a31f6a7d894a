"""Values with and without credentials. In each, «marks» stand around the parts that a model must not get."""

import json
import re

TOKEN = "k9X2mQ7vLp4RtY8wZc3N"
SIGNED = "eyJhbGciOiJIUzI1NiJ9.eyJvZmZzZXQiOjUwfQ.c2lnbmF0dXJlLW9mLXBhZ2U"
UUID = "3f2b8c1e-9a4d-4e6f-8b1a-7c5d2e9f0a3b"
PEM_BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\nAB=="
# Keys are put together here, so that no scanner takes this file for a leak.
KEY_PREFIXES = [
    "sk-",
    "sk-proj-",
    "sk-ant-api03-",
    "sk_live_",
    "ghp_",
    "github_pat_",
    "glpat-",
    "xoxb-12-",
    "hf_",
    "SG.",
]
KEYS = [prefix + TOKEN * 2 for prefix in KEY_PREFIXES] + ["AKIA" + "Q7" * 8, "AIza" + (TOKEN * 2)[:35]]
HASHES = [
    f"$2b$12${TOKEN}./{TOKEN}",
    f"$argon2id$v=19$m=65536,t=3,p=4${TOKEN}${TOKEN}",
    f"$6$rounds=5000$salt${TOKEN}",
    f"pbkdf2_sha256$600000$salt${TOKEN}=",
    f"scrypt:32768:8:1$salt${TOKEN}",
    f"{{SSHA}}{TOKEN}",
]


def pem(label, body=PEM_BODY):
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----"


def stored(sample):
    return json.loads(re.sub("[«»]", "", json.dumps(sample, ensure_ascii=False)))


def shown(sample):
    return json.loads(re.sub("«[^»]*»", "[hidden]", json.dumps(sample, ensure_ascii=False)))


SECRET_TEXTS = [
    *(f"Use «{secret}», please." for secret in KEYS + HASHES),
    *(f"a\n«{pem(kind + 'PRIVATE KEY')}»\nb" for kind in ("", "RSA ", "OPENSSH ", "ENCRYPTED ")),
    f"«{pem('PRIVATE KEY')[:92]}»... (cut)",
    f"Sent {{'a': '«{pem('EC PRIVATE KEY').encode('unicode_escape').decode()}»'}}",
    f"curl -H 'Authorization: «Bearer {TOKEN}»' https://api.example",
    f"HOST=db\nDB_PASS=«postgres»\nOPENAI_KEY=«{KEYS[1]}»\nACME_KEY=«{TOKEN}»\nPORT=1",
    "export NAS_PASS=«p&s;s(w0rd» && run",
    'SMTP_PASSWORD="«two words»"\nWEBUI_SECRET_KEY=«t0p-s3cr3t»',
    "POSTGRES_PASSWORD=«password»\nJWT_SECRET=«changeme»\nSECRET_KEY=«a_b(c)&d=e!f#g,h=1»",
    "password=«letmein»,ssl=True",
    "class Settings:\n    db_password: str = '«letmein»'",
    "docker run -e MYSQL_ROOT_PASSWORD=«root» mysql",
    "host=db user=app password=«secret» sslmode=require",
    "Password=«letmein»;Server=db",
    "Server=db;User Id=sa;Pwd=«two words»;Pool=1",
    "Driver={SQL};PWD=«{a;b}»;UID=sa",
    "cache:6380,password=«letmein»,ssl=True",
    f"AccountName=shop;AccountKey=«{TOKEN}+/==»;EndpointSuffix=core.example",
    "jdbc:mysql://db/shop?user=app&password=«password»&ssl=1",
    "smtp://ann@shop.example:«letmein»@mail.example:587",
    "spring.datasource.password=«my_password»",
    "[db]\npassword = «letmein»\nport = 1",
    "db:\n  password: «letmein» # old\n  DB_PASS: «example_pass»\n",
    "env:\n  - name: DB_PASSWORD\n    value: «letmein»\n",
    '<add key="DbPassword" value="«a b»"/> <wsse:Password>«a b»</wsse:Password>',
    f"The Wi-Fi password: «hunter2» (ask Ann). API key: «{TOKEN}».",
    "**Password:** «hunter2»",
    "login failed, user=ann password:«hunter2» retry=1",
    "User(name=ann, password=«hunter2»)",
    'connect(user="ann", password="«letmein»")',
    "['password' => '«letmein»']",
    "mysql --password=«letmein» --api-key «s3cr3t-key» shop",
    f"https://x/?page_access_token=«{TOKEN}»&cursor={SIGNED}&id_token=«{SIGNED}»",
    "| User | Password |\n|---|---|\n| ann | `«letmein»` |\n| bob | «a b» |\n\nThat is all.",
    "name,password\nann,«letmein»",
    '"name";"password"\r\n"ann";"«letmein»"',
    "key\tvalue\nDB_PASS\t«letmein»",
    'Export:\nname,password,note\nann,«letmein»,"a, b"\nThat is all.',
    '{"url": "https:\\/\\/x\\/\\u00e9?password=«a»",\n  "env": [{"key": "DB_PASS", "value": "«a»"}], "n": 1e3}',
    '{"password": "«a»", "password": null}',
]

ORDINARY_TEXTS = [
    "login(user=user, password=password)",
    "connect(password=settings.db_password, token=self._access_token_value, api_key=get_key())",
    "Client(\n    password=pw,\n    secret=os.environ['CLIENT_SECRET'],\n    pwd=value\n)",
    "password=password",
    "f(a,password=pw)\nf(password=pw,a=1)\nPASSWORD=os.getenv('X')\nAPI_KEY=process.env.API_KEY",
    "secret = secrets.token_hex(32)\npassword = parts[2]\nrun(password=await ask())\nshowPassword = !showPassword",
    "KEYS = {'API_KEY': 'audio.tts.api_key'}\nENV_PASSWORD = 'SHOP_DB_PASSWORD'",
    "| Variable | Default | Use |\n|:-:|---|---|\n| DB_PASSWORD | | The database password |\n| DB_PORT | 5432 | Port |",
    "password = new_password\nself.password = value\npassword = input('Password: ') + ask('again')",
    "def login(password: str, token: Optional[str] = None):\n    password: SecretStr\n    pwd: HashedPassword\n",
    "const password = form.password;\nconst type = hide ? 'password' : 'text';\nsend({password: pw, a: 1})",
    'if password == "x": url = "?password=" + password + "&a=1"',
    "DB_PASS=${DB_PASS}\nAPI_KEY=$OPENAI_API_KEY\nPASSWORD=\nTOKEN={{ secrets.DEPLOY_TOKEN }}\nPWD=/home/ann",
    'password: "${DB_PASS}"\nPASSWORD=<your-password>\nf"password={password}"',
    "postgres://app:${DB_PASS}@db/shop",
    "Forgot your password: click the link. Password: at least 8 characters. The secret: well-chosen-ingredients help.",
    "password: Field required\npassword: required\nhas_password=true REQUIRE_PASSWORD=false max_tokens=4096",
    "See https://shop.example:8443/help, or write to ann@shop.example.",
    "https://shop.example,contact:ann@shop.example",
    "见https://shop.example。邮箱:ann@shop.example http://localhost:8080。或ann@shop.example",
    "sk-learn-pipeline-tutorial-2024 task-k9X2mQ7vLp4RtY8wZc3N hf_hub_download_with_retries npm_config_registry_url",
    f"pk_live_{TOKEN} PUBLIC_KEY={TOKEN} SORT_KEY=created_at_descending ASIAN MARKETS",
    "s/(a)(b)/$1$2_and_some_more_words_here/ costs $5$",
    pem("CERTIFICATE") + pem("PUBLIC KEY"),
    'assert text.startswith("-----BEGIN PRIVATE KEY-----") and text.endswith("-----END PRIVATE KEY-----")',
    "scopes password:reset arn:aws:secretsmanager:eu-west-1:1:secret:shop-a1B2c3",
    '<label for=password>Password</label><input type="password" name="password" value="">',
    "from auth import (\n    user, password,\n    email, name,\n)",
    "| Field | Meaning |\n|---|---|\n| password | What a user signs in with |",
    f'<https://x/a?page_token={SIGNED}&n=1>; rel="next", <https://x/a?page%5Bbefore%5D={SIGNED}>',
    f"Call again with next_cursor: {SIGNED} or {{'nextToken': '{SIGNED}'}}",
]

SECRET_VALUES = [
    {"DB_PASS": "«postgres»", "smtpPass": "«a b»", "NAS_PASS": "«nas»", "password2": "«a»", "pass": "«hunter2»"},
    dict.fromkeys(["GITHUB_PAT", "githubPat", "OPENAI_KEY", "ACME_KEY", "stripe_key", "API_KEY_2"], f"«{TOKEN}»"),
    dict.fromkeys(["page_access_token", "next_refresh_token", "CURSOR_API_KEY", "SECRET_KEY_BASE"], f"«{SIGNED}»"),
    {"pagination": {"rows": [{"key": "DB_PASS", "value": "«a»", "note": f"«{SIGNED}»"}]}, "env": [["DB_PASS", "«a»"]]},
    {"secrets": {"db": "«letmein»"}, "access_token": "«supersecrettokenvalue»", "ACME_KEY": "«super-secret-value-1»"},
    {"client_secret": "«s3cr3t»", "token": "«qzkxvbnwrtplmhgdfsjc»"},
    [{"key": "DB_PASS", "value": "«a b»", "note": "c"}, {"key": "DB_HOST", "value": "db"}],
    [{"value": f"«Bearer {TOKEN}»", "name": "Authorization"}, {"label": "Admin password", "value": "«a»"}],
    {"ParameterKey": "/prod/db/password", "ParameterValue": "«a»", "value_type": "text"},
    {"field": "password", "old_value": "«a»", "new_value": "«b»"},
    {"setting": "api_keys", "value": {"openai": f"«{TOKEN}»"}},
    {"headers": [["Accept", "text/html"], ["X-Api-Key", f"«{TOKEN}»"]], "one": ["DB_PASS", "«hunter2»"]},
    [["DB_PASS", "«supersecret»"], ["DB_HOST", "database"]],
    {"args": ["--user", "ann", "--password", "«a»", "shop"]},
    {"rows": [["ann", "«supersecret»", 1], ["bob", "«b»", 2]], "columns": ["name", "password", "id"]},
    {"columns": [{"name": "id"}, {"name": "api_key", "type": "text"}], "data": [{"row": [TOKEN, f"«{TOKEN}»"]}]},
    {"columns": ["id", "key", "value"], "rows": [[1, "DB_PASS", "«a»"], [2, "DB_HOST", "db"]]},
    {"values": [["Name", "Password"], ["ann", "«a»"], ["bob"]]},
    [["password", "email"], ["«a»", "ann@shop.example"]],
    {"keys": ["user", "password"], "values": ["ann", "«a»"]},
    {"password": {"value": "«a b»", "updated_at": "2025-01-01T00:00:00Z"}, "passwords": {"ann": "«letmein»"}},
    {"credentials": {"username": "ann.smith@shop.example", "region": "us-east-1", "aws": {"a": [f"«{TOKEN}»"]}}},
    {"api_keys": [{"id": UUID, "name": TOKEN, "key": f"«{TOKEN}»", "last_seen": "2025-01-01T00:00:00+01:00"}]},
    {"secrets": [{"key": "STRIPE_ACCOUNT_NUMBER", "value": "«hunter2»"}], "tokens": {"user": f"«{TOKEN}»"}},
    {"token": {"before": f"«{SIGNED}»"}, "after": {"token": f"«{SIGNED}»"}, "next": f"https://x/verify/«{SIGNED}»"},
    {"next_url": f"https://x/a?c={SIGNED}&api_key=«{TOKEN}»", "before": f"«{KEYS[0]}»"},
]

CURSOR_NAMES = ["next_cursor", "nextCursor", "NEXT_CURSOR", "cursor", "endCursor", "next", "after", "next_page"]
CURSOR_NAMES += ["nextPageToken", "NextToken", "continuation", "starting_after", "$skiptoken", "scroll_id", "marker"]
CURSOR_NAMES += ["next_cursor_str", "next_batch", "next_page_uri", "X-Next-Cursor"]

ORDINARY_VALUES = [
    dict.fromkeys(CURSOR_NAMES, SIGNED),
    {name: f"https://x/a?limit=5&{name}={SIGNED}" for name in CURSOR_NAMES},
    {"_links": [{"rel": "next", "href": f"/a?{name}={SIGNED}"} for name in CURSOR_NAMES]},
    {"paging": {"cursors": {"after": SIGNED}, "token": SIGNED}, "tokens": {"items": [], "next_cursor": SIGNED}},
    {"continuationToken": json.dumps({"token": TOKEN}), "@odata.nextLink": f"https://x/a/{SIGNED}"},
    dict.fromkeys(["BOARDING_PASS", "season_pass", "bypass", "compat", "PUBLIC_KEY", "item_key", "token0"], TOKEN),
    {
        "has_password": "since May",
        "token": "internationalization",
        "qc_pass": "yes",
        "pass": "partly",
        "PWD": "/home/ann",
    },
    {"secret": dict.fromkeys(["id", "name", "type", "title", "format", "created_at", "private_key_id"], TOKEN)},
    {"properties": {"password": {"type": "string", "title": "Password", "description": "Yours", "format": "password"}}},
    {"password": {"too_short": "Use 8 characters or more."}, "api_key": {"scopes": ["orders:read:everything"]}},
    {"tokens": [{"text": "internationalization", "tag": "NN2"}]},
    [{"label": "Password", "value": "password"}, {"name": "Forgot password", "value": "Click here"}],
    [{"key": "max_tokens", "value": "4096"}, {"key": "REQUIRE_PASSWORD", "value": "true"}],
    {"required": ["password", "confirmation"], "loc": ["body", "password"], "order": [["password", "asc"]]},
]

TABLES = [
    "User export\n\nname,password\nann,«a»\n",
    "User export,,\r\nname,DB_PASS,id\r\nann,«a»,1\r\n",
    "User export,2025-01-01\nname,password\nann,«a»\n",
    f"Export,Shop\nid, name, API key\n1, ann,«{TOKEN}»\n",
    "\ufeffpassword\n«a»\n",
    f"token,token\n«{TOKEN}»,«{TOKEN}»\n",
    "key;value\nDB_HOST;db\nDB_PASS;«a»\n",
    "password,website\n«a»,shop\n",
    "DB_PASS,«letmein»\nDB_HOST,database\n",
    "id,total\n1,2\n\nname,password,id\nann,«a»,1\n",
    "name,password\n\nann,«supersecret»\n\nbob,«b»\n",
    "name,method\nann,password\nbob,passkey\n",
    "topic,tickets\nForgot password,12000\npassword,12\n",
    f"id,has_password,next_cursor\n1,Y,{SIGNED}\n",
]
