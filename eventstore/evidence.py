"""What is kept of the text that an agent's work leaves behind. It comes out masked and short."""

import re
from typing import Final

from eventstore.masking import Masker

# Whatever a hook tells an agent stands between these, and is never recorded again.
OPENING: Final = "<hindlog-memory>"
CLOSING: Final = "</hindlog-memory>"
OMITTED: Final = "[omitted: it may hold secrets]"

MESSAGE_CHARACTERS: Final = 20_000
COMMAND_CHARACTERS: Final = 4_000
_PASSED_CHARACTERS = 300
_FAILED_CHARACTERS = 1_500
_CHANGE_CHARACTERS = 300
_LINE_CHARACTERS = 240
_SCANNED_CHARACTERS = 20_000  # At each end of an output.
_SIGNS = 8

# Patterns are compiled on first use, since a hook needs few of them and pays for each.
_SECRET_FILE = (
    r"(?:^|[\s/\\'\"=<:*])(?:\.env(?!\.(?:example|sample|template|dist)\b)(?:rc|[._-][\w.-]+)?"
    r"|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.my\.cnf|\.git-credentials|\.htpasswd|\.dev\.vars"
    r"|\.(?:ba|z)shrc|\.zshenv|\.(?:bash_|z)?profile|\.\w{1,10}_history|\.claude\.json"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|\.(?:ssh|aws|gnupg|kube|docker|azure|secrets?)/[^\s'\"]*"
    r"|(?:\.?credentials?|secrets?|auth|service.account[\w-]*)\.(?:json|ya?ml|toml|ini|txt|xml)"
    r"|\.flaskenv|\.s3cfg|\.dockercfg|\.?vault[_-]pass\w{0,20}(?:\.txt)?|client_secret[\w.-]{0,200}\.json"
    r"|kubeconfig|gh/hosts\.yml|etc/shadow|run/secrets/\S*|proc/\w+/environ"
    r"|[\w.-]*+(?<!process\.env)(?:(?<=\.(?:env|pem|key|p12|pfx|ppk|jks))|(?<=\.p8)"
    r"|(?<=\.tfvars)|(?<=\.tfvars\.json)|(?<=\.tfstate))"
    r")(?=$|[\s'\"`;|&)>*])"
)
_COPY = r"(?<=\w)(?:~|\.(?:bak|backup|old|orig|save|swp)\b)"  # A copy of one is one too.
# What a wildcard is tried against.
_USUAL_SECRET_FILES = (
    ".env .env.local .env.production .envrc .netrc .npmrc .pypirc .pgpass .git-credentials .bashrc "
    ".zshrc .ssh/ .aws/ .kube/ id_rsa id_ed25519 credentials.json secrets.json secrets.yaml"
)
_WILDCARD = r"[*?\[{]"
_QUOTED = r"""(-l?c ['"])|'[^']*+'|"[^"]*+\""""  # But for the script that a shell is given.
_PRINTS_SECRETS = (
    r"(?:^|[;&|(`\n'\"]|\b(?:sudo|exec|run|time|command|then|do) |-- )[ \t]{0,8}"
    r"(?:(?:-\w{1,8}|\w{1,80}=\S{0,200}+) ){0,8}(?:/usr)?(?:/bin/)?"
    r"(?:env(?: -\S+| \w+=\S*)*|set|export(?: -p)?|(?:declare|typeset) -[px]+(?: \w+)?)"
    r"[ \t]*+(?=$|[;&|)`\n>'\"]|2>)"
    r"|\bps [auxw]{0,8}e[auxw]{0,8}\b"
    r"|\bprintenv\b|\b(?:exec|ssh|run) [^\n;|&]{1,200} env[ \t]*+(?=$|[;&|)\n])"
    r"|\b(?:echo|printf)\b[^\n;|&]{0,300}\$\{?(?i:\w{0,40}(?:key|token|secret|pass|cred|url|dsn))"
    r"|\b(?:print|log|dumps?|stringify)\b[^\n]{0,80}(?:environ|getenv|process\.env)"
    r"|-p ['\"]?process\.env|(?i:\b(?:get-childitem|gci|dir|ls) env:)"
    r"|\b(?:gh auth token|git credential|gcloud auth [\w -]{0,30}print-|gcloud secrets"
    r"|aws (?:configure|secretsmanager|ssm get|sts (?:get-session|assume)|ecr get-login)"
    r"|az (?:keyvault|account get-access)|kubectl [^\n;|&]{0,80}(?:secrets?|config view)\b"
    r"|vault (?:kv|read|token)|op (?:read|item get)|pass show|security find-|heroku config"
    r"|docker(?:[ -]compose [^\n;|&]{0,80}config| inspect)|terraform output|doppler secrets"
    r"|sops (?:-d|--decrypt)|gpg (?:-d|--decrypt))"
)
# Without one of these, neither pattern above can match. Most commands have none.
_SECRET_HINTS = (
    r"env|set|export|declare|\$|rc\b|pass|cnf|cred|vars|id_|ssh|aws|gnupg|kube|docker|az|secret"
    r"|auth|account|hosts|shadow|pem|key|p12|pfx|jks|tfstate|gcloud|vault|op |security|heroku"
    r"|terraform|sops|gpg|ps |profile|_history|claude|s3cfg|ppk|p8"
)
_READS_MEMORY = r"(?:^|[;&|(\n]|\buvx |\brun )\s{0,8}(?:[\w.~/-]{0,200}/)?hindlog [\w-]"
_TERMINAL_CODES = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)?)"

_TROUBLE = (
    r"error|fail|exception|fatal|panic|assert|not found|no such|cannot|can't|could not|denied"
    r"|refused|undefined|unable|invalid|expected|received|missing|timed out|err!|not ok|[✗✕✖●]"
)
# Totals and headings differ between two runs that fail alike, and agree between two that do not.
_TALLY = (
    r"[=_-]{4}|[^a-z]*(?:(?:tests?|test (?:suites|files|result)|found|failed)\W+)*\d+ "
    r"(?:\w+ )?(?:failed|passed|failing|errors?|failures?|problems?|examples?|tests?)\b"
    r"|failed \(|test result:|(?:fail|failures:|failed|errors:)$|fail\t|exit code"
    r"|.*(?:\.\.\. ok|\bpassed|\[ *\d+%\])$|\S{0,40}warning\b|.*a complete log of this run"
)
_FAILING = r"(?m)^(?:FAIL|ERROR |Traceback|[\w.]{0,80}Error: |error[:\[]|fatal:)|: error\b"
_HEADLINES = (
    r"(?:FAILED|ERROR) \S+ - ",
    r"(?:E +)?[\w.]*(?:Error|Exception)\b[^:]{0,20}: ",
    r"E  |.*\b(?i:error|fatal|panic(?:ked)?)\b",
)


def message(text: str) -> str:
    return _masked(_without_injected(text).strip(), MESSAGE_CHARACTERS)


def command(text: str) -> str:
    """Without what it writes to a file of secrets."""
    for target in (
        re.finditer(r"(?:>|\btee (?:-a )?) ?(\S++)", text) if ">" in text or "tee " in text else ()
    ):
        if is_secret_file(target[1]):
            text = f"{text.split(maxsplit=1)[0].partition('=')[0]} {OMITTED} > {target[1]}"
            break
    return _masked(_without_injected(text).strip(), COMMAND_CHARACTERS)


def is_secret_file(path: str) -> bool:
    path = path.lower()
    return bool(re.search(_SECRET_HINTS, path) and re.search(_SECRET_FILE, re.sub(_COPY, "", path)))


def prints_secrets(command: str) -> bool:
    """Whether it may print the environment, a file of secrets, or a vault's content."""
    return _globs_secret_file(command) or bool(
        re.search(_SECRET_HINTS, command.lower())
        and (re.search(_PRINTS_SECRETS, command) or is_secret_file(command))
    )


def outcome(command: str, output: str, failed: bool) -> tuple[str, list[str]]:
    """The part of an output that explains its outcome, and of a failure the lines that tell it
    from others, the most telling first."""
    if not output or ("hindlog " in command and re.search(_READS_MEMORY, command)):
        return "", []
    if prints_secrets(command):
        return OMITTED, []
    output = _without_injected(output)
    if _quotes_secret_file(command, output):
        return OMITTED, []
    if "PRIVATE KEY" in output:  # Its lines give nothing away once they are parted from the first.
        output = Masker().text(output, by_context=False)
    if not failed:
        return _end(_plain(_end(output, 4 * _PASSED_CHARACTERS)), _PASSED_CHARACTERS, True), []
    if len(output) > 2 * _SCANNED_CHARACTERS:
        output = f"{_start(output, _SCANNED_CHARACTERS)}\n{_end(output, _SCANNED_CHARACTERS)}"
    output = _plain(output)
    signs = [_masked(sign, _LINE_CHARACTERS) for sign in _signs(output.split("\n"))]
    ending = _end(output, _FAILED_CHARACTERS, True)
    return "\n".join([*(s for s in signs if s.removesuffix("…") not in ending), ending]), signs


def reads_like_failure(output: str) -> bool:
    """For an output whose exit code is not known."""
    return bool(re.search(_FAILING, output[-_FAILED_CHARACTERS:]))


def change(paths: list[str], old: str, new: str) -> str:
    """The lines that an edit took out and put in."""
    if any(map(is_secret_file, paths)) or "PRIVATE KEY" in old or "PRIVATE KEY" in new:
        return OMITTED
    before, after = (
        _start(_without_injected(text), _SCANNED_CHARACTERS).splitlines() for text in (old, new)
    )
    sides = []
    for sign, lines, kept in (("-", before, set(after)), ("+", after, set(before))):
        changed = [line.strip() for line in lines if line not in kept and line.strip()][:12]
        sides.append(_masked("\n".join(f"{sign} {line}" for line in changed), _CHANGE_CHARACTERS))
    return "\n".join(filter(None, sides))


def _globs_secret_file(command: str) -> bool:
    """As `.e*` does. One that starts with a wildcard says too little, and matches no dot file."""
    if not re.search(_WILDCARD, command):
        return False
    from fnmatch import filter as matching

    unquoted = re.sub(_QUOTED, lambda quoted: " " if quoted[1] else "_", command)
    names = set(re.findall(r"(?<![^\s/<])(?:\.|\w{3})[^\s/'\";|&<>()]{1,40}+/?", unquoted))
    globs = (name for name in names - {".*/"} if re.search(_WILDCARD, name))
    return any(matching(_USUAL_SECRET_FILES.split(), re.sub(r"\{.*,.*\}", "*", g)) for g in globs)


def _quotes_secret_file(command: str, output: str) -> bool:
    """As a search or a diff does, whose command need not name the file."""
    if not any(word in command for word in ("grep ", "rg ", "ag ", "git ")):
        return False
    lines = re.finditer(r"(?m)^(?:(?:diff --git|\+\+\+) (\S{1,300})|([^\s:]{1,300}+):)", output)
    return any(map(is_secret_file, {line[1] or line[2] for line in lines}))


def _signs(lines: list[str]) -> list[str]:
    found: dict[str, None] = {}
    trouble, tally, frame = re.compile(_TROUBLE).search, re.compile(_TALLY).match, ""
    for line in lines:
        line = _start(line.strip(), 2 * _LINE_CHARACTERS)
        if line.startswith('File "'):
            frame = line
        elif (line.startswith("E  ") or trouble(line.lower())) and not tally(line.lower()):
            found[line] = None
    signs = list(found) or [line for line in map(str.strip, lines) if line][-3:]
    ranked = (sign for shape in _HEADLINES for sign in signs if re.match(shape, sign))
    return list(dict.fromkeys(filter(None, (next(ranked, ""), frame, *signs))))[:_SIGNS]


def _plain(output: str) -> str:
    """As a terminal would leave it: no colours, and only the last state of a progress bar."""
    if "\x1b" in output:
        output = re.sub(_TERMINAL_CODES, "", output)
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    return output.replace("\0", "").strip()


def _without_injected(text: str) -> str:
    if OPENING not in text:
        return text
    kept, *blocks = text.split(OPENING)
    rest = []
    for block in blocks:
        _, closing, after = block.partition(CLOSING)
        # A tag that ends its line opens a block, though it be cut off. Any other is only spoken of.
        is_block = closing or block.startswith(("\n", "\r", "\\n"))
        rest.append(after if is_block else block)
    return kept + "".join(rest)


def _masked(text: str, limit: int) -> str:
    """Masked before the last cut, which could leave half of a secret unrecognised."""
    return _start(Masker().text(_start(text, limit + 600)), limit)


def _start(text: str, limit: int) -> str:
    """No excerpt: a failure is known again by its lines, so where they are cut must never move."""
    return text if len(text) <= limit else f"{text[:limit]}…"


def _end(text: str, limit: int, mask: bool = False) -> str:
    if mask:
        text = Masker().text(_end(text, limit + 600))
    if len(text) <= limit:
        return text
    rest = text[-limit:]
    return f"…\n{rest.partition(chr(10))[2] or rest}"
