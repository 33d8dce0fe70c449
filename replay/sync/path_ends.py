"""Where an absolute path ends when it holds spaces or punctuation, and nothing quotes it."""

import re
from collections.abc import Sequence
from os.path import isfile, lexists
from typing import Final

REST: Final = r"""(?:\\ |[^\s"'`<>|,;:()\[\]{}])*(?<![.!?])"""

_REST = re.compile(f"(?:{REST})?")
_NAME_CHARACTERS = 255
_PATH_CHARACTERS = 4096
_NAME_WORDS = 6
_SHARES = ("\\\\", "//", "/net/", "/Network/", "/afs/", "/smb/")  # To look is to connect.
# Any other ending may be a folder's, as in `acme.com` and `ada.king`.
_FILE_NAME = re.compile(
    r"(?i)\.(?:[ch](?:pp)?|cfg|conf|crt|cs[sv]?|db|dll|docx?|env|exe|go|gz|html?|ini|ja(?:r|va)|jpe?g"
    r"|[cm]?[jt]sx?|jsonl?|key|kt|lock|log|md|pdf|pem|php|png|py|r[bs]|sh|so(?:ck)?|sql(?:ite3?)?|svg"
    r"|swift|tar|toml|txt|xlsx?|xml|ya?ml|zip)$"
)
_WORD_END = re.compile(r"(?<=[^\s.])(?![\w-])")
# The rest of a folder's name, up to its separator. It stops at what can only be more of a
# sentence or a command: a full stop, an option, an operator, or the start of another path.
_FOLDER = re.compile(
    r"""(?>(?:[^\s/\\"`<>|;:=$*!?,]|,(?! [a-z])|(?<!\w\w\w\.) (?!-\S|&&|['~]))+)"""
    r"""(?<![\s,(\[{'])(?<!\W\.)(?=[/\\])"""
)
_TITLE = re.compile(r"(?:(?:'s)? (?:[-&+] |of |and )?(?:[^\W_a-z]\w*+|\(\w+\)))+")
_JOINING = re.compile(r"\b(?:and|at|by|for|from|in|of|on|the|to|with)\b")
_CLAUSE = re.compile(
    r"\b(?:are|as|be|because|but|can|does|has|have|if|into|is|it|must|not|or|should|so|than|that"
    r"|then|was|were|when|which|will)\b"
)
_ALTERNATIVES = re.compile(r"[a-z]+/[a-z]+|[A-Z]+/[A-Z]+")  # As in read/write and CI/CD.


def end_of(text: str, start: int, end: int, roots: Sequence[str], likely_whole: bool) -> int:
    """`text[start:end]` is a path up to its first space. In doubt, the path is taken to go on."""
    while end - start < _PATH_CHARACTERS and not text.startswith("/api/", start):
        path, after = text[start:end], text[end : end + _NAME_CHARACTERS].partition("\n")[0]
        name = path[max(path.rfind("/"), path.rfind("\\")) + 1 :]
        is_here = not path.startswith(_SHARES) and lexists(path.removesuffix(name))
        more = _more_on_disk(path, after) if is_here else 0
        if not more and not (is_here and "." in name and isfile(path)):  # noqa: PTH113 - never raises
            more = _more_by_shape(name, after, roots, likely_whole)
        if not more:
            break
        end = _rest(text, end + more)
    return end


def _rest(text: str, start: int) -> int:
    return rest.end() if (rest := _REST.match(text, start)) else start


def _more_on_disk(path: str, after: str) -> int:
    ends = [end.start() for end in _WORD_END.finditer(re.split(r"[/\\]", after, maxsplit=1)[0])]
    return next((end for end in reversed(ends) if lexists(path + after[:end])), 0)


def _more_by_shape(name: str, after: str, roots: Sequence[str], likely_whole: bool) -> int:
    is_sentence_end = after.startswith(". ") and not re.fullmatch(r"\d+|[A-Z][a-z]?", name)
    if not name or is_sentence_end or _FILE_NAME.search(name):
        return 0
    if folder := _FOLDER.match(after):
        between, space, last = after[: _rest(after, folder.end())].rpartition(" ")
        is_in_checkout = space and any(lexists(f"{root}/{last.lstrip('([')}") for root in roots)
        if not is_in_checkout and _is_one_name(between, last, likely_whole):
            return folder.end()
    title = None if name[0].islower() or likely_whole else _TITLE.match(after)
    return title.end() if title else 0


def _is_one_name(between: str, last: str, likely_whole: bool) -> bool:
    """As `Acme - old/x` and `notes to self/a.txt` are, and `log is read/write` is not."""
    if len(between.split()) >= _NAME_WORDS or _CLAUSE.search(between) or last == "and/or":
        return False
    return not _JOINING.search(between) or not (likely_whole or _ALTERNATIVES.fullmatch(last))
