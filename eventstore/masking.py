"""Masking secrets before they are logged. Every pattern runs in time linear in the text."""

import re
from collections import defaultdict
from typing import Any

MASK = "[REDACTED]"

_SECRET_NAME = (
    r"pass(?:word|wd|phrase)|secret|token|credentials?|(?<=[_.-])(?:pass|pwd)|\bpwd(?==[^/~.])"
    r"|(?:api|access|secret|private|auth|account|signing|encryption|license|master)[_-]?key"
    r"|secret[_-]key[_-]base"
)
_SECRET_HINTS = "passw|passp|_pass|.pass|-pass|pwd|secret|token|key|credential"
_VALUE = (
    r"(?:\\?(?P<quote>[\"'`])(?=[^\n]{0,500}?(?P=quote)))?"
    r"(?P<secret>(?(quote)(?>(?:(?!\\?(?P=quote))[^\n]){1,500})|[^\s\"'`]++))"
)
_COOKIES = r"(?>(?:[\w.-]{1,100}+=[^\s;\"'\\]*+(?:; ?(?=[\w.-]{1,100}+=))?)+)"
# What stands before the first slash must not read as a port, as in `host:8080/a@b`.
_SLASHED_PASSWORD = (
    r"(?<!//\w:)(?!\d{1,5}\W|[$%{<\[(*:#]|\w{0,40}(?i:port)/)"
    r"[\w+=.~!$%^&*#?-]{0,100}+/[\w+=.~!$%^&*#?/-]{0,200}+"
)
# A word of a command, which runs to the closing quote if it has an opening one.
_ARGUMENT = (
    r"(?P<secret>(?:(?<=\")|(?<=\"pass:))\w[^\"\n]{0,200}+(?=\"(?!\w))"
    r"|(?:(?<=')|(?<='pass:))\w[^'\n]{0,200}+(?='(?!\w))|[^\s\"']++)"
)
_GAP = r"(?>(?: |\\\r?\n){1,40})"

# Kind: (lower-case words, without one of which the pattern cannot match; the pattern).
# Only the group named `secret` is masked, where there is one.
_SHAPES = {
    "private key": (
        "private key",
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?>(?:[^-]++|-(?!----))*)-----END [A-Z0-9 ]{0,40}-----"
        r"|(?>(?:(?>(?:\s|\\[rn])*)[A-Za-z0-9+/=]{16,}+)+))",
    ),
    "JSON web token": ("eyj", r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]*+"),
    "hindlog token": ("hindlog_", r"hindlog_(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])"),
    "AWS key": ("akia|asia", r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    "GitHub token": (
        "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_",
        r"\b(?:gh[pousr]_[A-Za-z0-9]{20,}+|github_pat_\w{22,}+)",
    ),
    "Slack token": (
        "xox|xapp-|hooks.slack",
        r"\b(?:xox[abeprs]|xapp)-[\w-]{10,}+|(?<=hooks\.slack\.com/services/)[\w/]{20,}+",
    ),
    "API key": (
        "sk-|k_live_|k_test_|whsec_|aiza|ya29.|glpat-|npm_|pypi-ag|hf_|sg.|dop_v1_|shpat_|pat_",
        r"(?<![\w-])(?:sk-(?=[\w-]{0,60}[A-Z\d])(?:(?:ant|proj|or|svcacct)-[\w-]{20,}+"
        r"|[A-Za-z0-9]{20,}+)|[sr]k_(?:live|test)_\w{16,}+|whsec_\w{20,}+|AIza[\w-]{35}"
        r"|ya29\.[\w-]{20,}+|glpat-[\w-]{20,}+|npm_[A-Za-z0-9]{36}|pypi-Ag[\w-]{40,}+"
        r"|hf_[A-Za-z0-9]{30,}+|SG\.[\w-]{22}\.[\w-]{43}|dop_v1_[a-f0-9]{64}|shpat_[a-f0-9]{32}"
        r"|dckr_pat_[\w-]{20,}+)",
    ),
    "password in a URL": (
        "://",
        rf"://(?!\[[\da-f]{{0,4}}:)[^\s/:@]{{0,200}}+:"
        rf"(?P<secret>[^\s/]{{1,300}}|{_SLASHED_PASSWORD})@(?=[\w\[])",
    ),
    "token in a URL": (
        "://",
        r"(?:https?://(?=[\w-]{32,300}+@)|[?&](?i:sig|(?:x-\w{1,8}-)?signature)=)"
        r"(?P<secret>[\w%+/=-]{16,}+)",
    ),
}
# These tell a secret by what stands before it, so they are not applied to ids.
_CONTEXTS = {
    "authorization value": (
        "authorization|bearer",
        r"(?i)(?:authorization\\?[\"']?[ \t]{0,8}[:=][ \t]{0,8}\\?[\"']?(?:basic|token|bearer) +"
        r"|\bbearer +(?=[\w.~+/-]{16}))(?P<secret>[\w.~+/-]{8,}+=*)",
    ),
    "password in a command": (
        "curl |mysql|sshpass|htpasswd|login |redis-cli|openssl |pass:|config set|configure set"
        "|secret set",
        r"(?:\bcurl [^\n]{0,300}?(?<= )(?:-u|--user) ?[\"']?[^\s:]{1,100}:"
        r"|\bmysql\w{0,8}[^\n]{0,200}? -p|\bsshpass -p ?"
        r"|\b(?:docker|podman|az|oc) login\b[^\n;|&]{0,200}? -p |\bredis-cli\b[^\n;|&]{0,200}? -a "
        r"|\bhtpasswd -[A-Za-z]{0,4}b[A-Za-z]{0,4} \S{1,200} \S{1,100} "
        r"|\bmachine \S{1,200}\s{1,9}login \S{1,100}\s{1,9}password "
        r"|(?:\bopenssl [^\n]{0,300}? |(?<![\w-])-pass(?:in|out|word)?[ =]{1,8}[\"']?)pass:"
        r"|\bgh secret set [^\n;|&]{1,200}? (?:-b|--body) "
        rf"|\bconfig(?:ure)? set \S{{0,100}}?(?i:{_SECRET_NAME}) )[\"']?{_ARGUMENT}",
    ),
    "key in a command": (
        "openssl ",
        rf"\bopenssl [\w-]{{1,40}}+(?:{_GAP}-[\w-]{{1,40}}+(?:{_GAP}[^\s;|&-]\S{{0,200}}+)?){{0,20}}?"
        rf"{_GAP}-(?:[kK]|hmac){_GAP}(?!-|(?:and|flag|for|is|option|or|takes|to|with)\s)"
        rf"[\"']?{_ARGUMENT}",
    ),
    "password in a pipe": (
        "-stdin|sudo -s|--with-token",
        r"\becho (?:-n )?[\"']?(?P<secret>[^\s\"'|]{1,500}+)[\"']? ?\| ?"
        r"(?=sudo -S|[^\n;|&]{0,200}?--(?:password-stdin|with-token))",
    ),
    "password in a sentence": (
        "password |identified by",
        r"(?:(?:\bPASSWORD|(?i:\b(?:with password|identified by))) '"
        r"|(?i:\bpassword is) [\"'`]?(?=[A-Za-z]\S{0,40}\d))(?P<secret>[^\s\"'`]{5,}[^\s\"'`.,])",
    ),
    "cookie": (
        "cookie|curl ",
        r"(?:(?i:cookie)\\?[\"']?\]? ?[:=,] ?|\bcurl [^\n]{0,300}?(?<= )(?:-b|--cookie) )\\?[\"']?"
        rf"(?P<secret>{_COOKIES})",
    ),
    "assigned key": (
        "_key",
        r"[A-Z\d]_KEY[\"']? ?[=:] ?[\"']?(?=[a-zA-Z]{0,60}\d)(?P<secret>[A-Za-z\d+/]{16,}+[\w=-]*+)",
    ),
    "secret in an element": (
        "</",
        rf"(?i)<[\w.:-]{{0,40}}?(?P<name>{_SECRET_NAME})>(?P<secret>[^<\n]{{1,500}}+)(?=</)",
    ),
    # With a type, wrapped to the next line, as a YAML block, or as a pair of name and value.
    "declared secret": (
        _SECRET_HINTS,
        rf"(?i)(?P<name>{_SECRET_NAME})(?P<operator>"
        r"(?:(?:: ?(?:&'static )?[\w.&\[\]]{1,40}+(?: \| \w{1,20})?| string|\[\d{0,4}\]) ?= ?"
        r"| ?= ?[(\\]?\n[ \t]{0,80})(?=[\"'`])"
        r"|: [>|]-?\n {1,80}(?=\S++(?:\n|$))"
        r"|[\"']?,?\s{1,80}[\"']?value[\"']?[:=] ?)" + _VALUE,
    ),
    "secret in a definition": (
        "#define |env",
        rf"(?:#define (?=\w{{1,80}} +\")|(?m:^)ENV |(?i:env|environ\.get|env\.fetch)\([\"'])"
        rf"\w{{0,60}}?(?P<name>(?i:{_SECRET_NAME}))"
        r"(?P<operator> {1,40}|[\"'], ?(?:default=)?(?=[\"']))" + _VALUE,
    ),
    # A name in bold or code, or in a table. Such lines mostly explain, so a value needs a digit.
    "secret in Markdown": (
        _SECRET_HINTS,
        rf"(?i)(?P<row>(?m:^)\|[^\n]{{0,200}}?)?(?P<name>{_SECRET_NAME})"
        r"(?P<operator>(?(row)[*`]{0,3} {0,40}\| {0,40}|(?:[*`]{1,3} ?[:=]|:\*\*|\uff1a) ?))"
        r"(?=(?=[^\s|]{0,60}\d)(?=[^\s|]{0,60}[a-z])[\"'`]?[^\s\"'`|]{8})" + _VALUE,
    ),
    "assigned secret": (
        _SECRET_HINTS,
        rf"(?i)(?:(?P<name>{_SECRET_NAME})\\?[\"']?\]?"
        r"(?P<operator>[ \t]{0,8}(?::=|=>|=(?!=)|:(?!:))[ \t]{0,8})"
        r"|--(?:password|token|secret|api-key) +(?!-))" + _VALUE,
    ),
}
_RULES = [
    (kind, hints.split("|"), pattern) for kind, (hints, pattern) in (_SHAPES | _CONTEXTS).items()
]
HINT_WORDS = tuple(dict.fromkeys(word for _, words, _ in _RULES for word in words))
PRIVATE_KEY = _SHAPES["private key"][1]  # The one secret that spans lines.

# A value that only says where the secret is kept, or what type it has.
_PLACEHOLDER = (
    r"\$\{?[A-Za-z_]\w*\}?[;)]?|\$[{(].*|[<{%\[].*|[*x.]+|.*\[REDACTED\].*"
    r"|(?i:true|false|null|none|nil|undefined|required|optional|str|string|bytes|int|bool)"
)
_EXPRESSION = r"[A-Za-z_][\w.:]*[(\[<].*|[A-Za-z_]+(?:\.[A-Za-z_]\w*)+"


class Masker:
    """Masks values and counts what it masked, by kind."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = defaultdict(int)

    def text(self, text: str, by_context: bool = True) -> str:
        lowered = text.lower()
        if not (hints := {word for word in HINT_WORDS if word in lowered}):
            return text
        for kind, words, pattern in _RULES:
            if (by_context or kind in _SHAPES) and not hints.isdisjoint(words):
                text = self._apply(kind, pattern, text)
        return text

    def value(self, value: Any) -> Any:
        """Any JSON value. Text under a key such as `password` is masked whole."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {self.text(key, False): self.keyed(key, item) for key, item in value.items()}
        return value

    def keyed(self, key: str, value: Any) -> Any:
        if (
            isinstance(value, str)
            and value
            and re.search(rf"(?i)(?:{_SECRET_NAME}{'|cookie' * ('=' in value)})$", key)
            and not re.fullmatch(_PLACEHOLDER, value)
        ):
            self.counts["assigned secret"] += 1
            return MASK
        return self.value(value)

    def _apply(self, kind: str, pattern: str, text: str) -> str:
        def mask(match: re.Match[str]) -> str:
            start, end = match.span("secret" if "secret" in match.re.groupindex else 0)
            if "quote" in match.re.groupindex and not match["quote"]:
                end = start + len(_without_trailing_syntax(match["secret"]))
            if not _is_secret(kind, text[start:end], match):
                return match[0]
            self.counts[kind] += 1
            return f"{text[match.start() : start]}{MASK}{text[end : match.end()]}"

        return re.sub(pattern, mask, text)


def _without_trailing_syntax(value: str) -> str:
    """A bare value ends at the next `&name=` of a query, or at closing punctuation."""
    return re.split(r"[&;,](?=[A-Za-z_]{1,40}=)", value, maxsplit=1)[0].rstrip(".,;:)}")


def _is_secret(kind: str, value: str, match: re.Match[str]) -> bool:
    if not value or re.fullmatch(_PLACEHOLDER, value):
        return False
    if kind == "cookie":  # Not a setting such as theme=dark, nor a placeholder.
        return bool(re.search(r"=[\w%][^\s;]{7}", value))
    if kind == "authorization value":
        return not re.fullmatch(r"[a-z_-]+\.?", value) or "authorization" in match[0].lower()
    if "name" not in match.re.groupindex:
        return True
    name = (match["name"] or "").lower()
    is_password = name.startswith(("pass", "pwd"))
    if len(value) < (4 if is_password else 6):
        return False
    if kind == "secret in an element" or match["quote"]:
        return is_password or " " not in value
    if re.fullmatch(_EXPRESSION, value) or value.lower().endswith(name or "\0"):
        return False
    if not re.fullmatch(r"[A-Za-z_-]{1,19}", value):
        return True
    # A plain word is a secret in `NAME=word`, and prose or code in "the token: expired".
    if match["operator"] == "=":
        return True
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\n", "\r")
    return is_password and ends_line and match["secret"] == value
