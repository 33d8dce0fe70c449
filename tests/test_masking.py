"""Secrets never reach the log, and ordinary text is left alone."""

import pytest
from harness import every_byte

from eventstore.masking import MASK, Masker
from server.explorer.app import Explorer
from server.http.tokens import Tokens

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "x9Kq2mPz7Lw4Rt8Vn3Bc6Hd1Fg5Js0Ya2EuQ"
KEY_BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
SECRETS = [
    ("use {} to push", "ghp_" + RANDOM),
    ("{}", "github_pat_11ABCDEFG0" + RANDOM),
    ("key {} works", "sk-ant-api03-" + RANDOM),
    ("OPENAI {}", "sk-" + RANDOM),
    ("stripe {}", "sk_live_" + RANDOM),
    ("id {}.", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("{}", "xoxb-" + "1234567890-" + RANDOM),
    ("{}", "glpat-" + RANDOM),
    ("maps {}", "AIza" + RANDOM[:35]),
    ("jwt {} expired", "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0." + RANDOM),
    ("a\n{}\nb", f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----"),
    ("cut off: {}", f"-----BEGIN OPENSSH PRIVATE KEY-----\n{KEY_BODY}\n{KEY_BODY}"),
    ("postgres://app:{}@db.internal:5432/app", "hunter2"),
    ("redis://:{}@localhost", "p@ss!w0rd"),
    ("export DB_PASSWORD={}", "swordfish"),
    ("AWS_SECRET_ACCESS_KEY={} aws s3 ls", "wJalr/" + RANDOM),
    ('password = "{}"', "correct horse battery"),
    ('{{"api_key": "{}", "n": 1}}', RANDOM),
    ('"{{\\"password\\": \\"{}\\"}}"', "hunter2"),
    ("password: {}\nuser: app", "swordfish"),
    ("GET /x?access_token={}&page=2", RANDOM),
    ("secret_key: str = '{}'", RANDOM),
    ("token={}", "a94a8fe5ccb19ba61c4c0873d391e987982fbbd3"),
    ("curl -H 'Authorization: Bearer {}' x", RANDOM),
    ("Authorization: Basic {}", "dXNlcjpwYXNzd29yZA=="),
    ("curl -u admin:{} https://example.com", "hunter2"),
    ("mysql -u root -p{} shop", "hunter2"),
    ("deploy --password {} --fast", "hunter2"),
    ('API_KEY: Final = "{}"', RANDOM),
    ('const apiKey: string = "{}";', RANDOM),
    ('const apiKey string = "{}"', RANDOM),
    ('const API_KEY: &\'static str = "{}";', RANDOM),
    ('char password[] = "{}";', "hunter2"),
    ('#define API_KEY "{}"', RANDOM),
    ("FROM python\nENV DB_PASSWORD {}", "hunter2"),
    ('os.getenv("DB_PASSWORD", "{}")', "hunter2"),
    ('SECRET_KEY = (\n    "{}"\n)', RANDOM),
    ("token: >-\n  {}\n", RANDOM),
    ("- name: DB_PASSWORD\n  value: {}\n", "swordfish"),
    ('<add key="ApiKey" value="{}"/>', RANDOM),
    ("<server><password>{}</password></server>", "hunter2"),
    ("- **Password:** {}", "tiger123"),
    ("**Admin password**: `{}`.", "tiger123"),
    ("`API_KEY`: `{}`", RANDOM),
    ("| staging | `DB_PASSWORD` | {} | rotated |", "tiger123"),
    ("Password\uff1a{}", "tiger123"),
    ("Driver=x;Uid=sa;Pwd={};", "tiger123"),
    ("machine a.example\n  login ada\n  password {}", "tiger"),
    ("htpasswd -bc users ada {}", "tiger"),
    ("postgres://app:{}@db.internal:5432/app?owner=a@b", "wJalr/K7MD+ENG/bPx="),
    ("amqp://app:{}@mq", "/9hunter2/"),
    ("redis://:{}@[::1]", "12ab/cd"),
    ("openssl enc -aes-256-cbc -in a.txt -k {} -out a.enc", "swordfish"),
    ("openssl aes-256-cbc -d \\\n  -K {} -iv 00", "9f86d081884c7d65"),
    ("openssl enc -k '{}' | base64", "correct horse battery"),
    ("openssl dgst -sha256 -hmac {} a.txt", "swordfish"),
    ("openssl enc -d \\\n  -pass pass:{}", "swordfish"),
    ('openssl enc -pass "pass:{}" -in a', "correct horse"),
    ("openssl rsa -passin pass:{0} -passout pass:{0}", "swordfish"),
    ('sshpass -p "{}" ssh host', "correct horse"),
]
HARMLESS = [
    "**Token:** refreshed hourly; `secret`: `SecretStr`; `api_key`: `OPENAI_API_KEY`",
    "| password | varchar(255) |\n| token | 12800000 |\n| secret | sha256 |",
    "cat token | sha256sum | head; PWD=/srv/app1; pwd=$(pwd)",
    'fields = ("password", "username")',
    'os.getenv("DB_PASSWORD", "") or env("TOKEN", fallback)',
    '<input name="password" value="{{ form.password }}"><password>${env.PW}</password>',
    "#define MAX_TOKEN 100000",
    "- name: DB_PASSWORD\n  valueFrom: elsewhere",
    "Fixed in a94a8fe5ccb19ba61c4c0873d391e987982fbbd3 and 2f6c1b2",
    "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    "123e4567-e89b-12d3-a456-426614174000",
    "The refresh token: expired after the password reset",
    "Password reset: invalidates all sessions",
    "password = os.environ['DB_PASSWORD']",
    "token = get_token(user)",
    "self.token = token",
    "login(password=password)",
    "API_KEY=$API_KEY and token: ${{ secrets.TOKEN }}",
    "def check(password: str, token: Optional[str] = None)",
    "max_tokens=100000 and token_budget: 600000",
    "if password == other",
    "https://example.com:8080/a@b and git@github.com:org/repo.git",
    "sk-learn-compatible-estimator-interface",
    "uses bearer authentication-everywhere",
    "src/auth/token.py:123456: error",
    "mysql --port 3306 and mkdir -p build",
    "http://localhost:5173/@vite/client http://localhost:${PORT}/@fs/a http://host:port/u/a@b",
    "http://[::1]:80/a@b file://C:/Users/a@b http://localhost:3000?next=/a@b http://h:%d/a@b",
    '{"url":"http://db:main","owner":"team/ada@example.com"} ssh://git@host:org/repo@v1',
    "openssl version && curl -k https://example.com; openssl rand -hex 8 | sort -k 2",
    "openssl enc -k is deprecated, and openssl fails unless curl has -k set",
    'openssl enc -k "$KEY" -kfile a -pass env:KEY -pass pass:$KEY; the first -pass pass: none',
]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_a_secret_is_masked_and_nothing_else(template, secret):
    masked = Masker().text(template.format(secret))
    assert masked == template.format(MASK) == Masker().text(masked)


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_is_left_alone(text):
    assert Masker().text(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        "-----BEGIN PRIVATE KEY-----",
        "eyJ",
        "://a:",
        "://a:b/",
        "openssl enc -a b ",
        '-pass "pass:',
        'token="',
        "curl ",
        "bearer ",
        "sk-",
        "<token></",
        "env('",
        "token: a",
        "|token|",
        "\n|token`",
    ],
)
def test_hostile_text_is_masked_in_linear_time(unit):
    # A quadratic pattern would take hours over this; the suite's time limit is the check.
    assert Masker().text(unit * (200_000 // len(unit)) + " password=hunter2").endswith(MASK)


def test_no_field_of_any_write_carries_a_secret_into_the_store(memory, store):
    token = "ghp_" + RANDOM
    replies = [
        memory.remember(content=f"the token is {token}"),
        memory.record_tool_run(
            run_id="r", command=f"git push https://x:{token}@host/r", output=token
        ),
        memory.remember_fact(
            entity_id="n",
            entity_type="note",
            attributes={"nested": [{"password": "swordfish", token: 1}]},
            external_refs=[f"https://host/?token={token}"],
            provenance={"source_ref": token},
        ),
        memory.retract(id="n", reason=f"it leaked {token}"),
    ]
    assert all(reply["masked"] and MASK in reply["warnings"][-1] for reply in replies)
    assert "holds a secret" in memory.refused("ensure_task", task_id=token)["error"]
    assert (
        "holds a secret"
        in memory.refused(
            "remember_fact", entity_id="m", entity_type="note", attributes={token: 1}
        )["error"]
    )
    assert (
        "holds a secret"
        in memory.refused("remember_fact", entity_id="m", entity_type=token)["error"]
    )
    memory.store.checkpoint()
    assert RANDOM.encode() not in every_byte(store)
    assert b"swordfish" not in every_byte(store)
    assert "masked" not in memory.remember(content="nothing to hide")


def test_the_tokens_that_hindlog_prints_are_masked(memory):
    explorer = Explorer(memory.store, memory.service.caller, 4321)
    printed = f"{explorer.url} {explorer.url_for_launch} {Tokens(memory.path).create('ci')}"
    assert (
        Masker().text(printed)
        == f"http://127.0.0.1:4321/{MASK}/ http://127.0.0.1:4321/{MASK} {MASK}"
    )
    assert Masker().text(name := "hindlog_" + "a" * 43) == name
