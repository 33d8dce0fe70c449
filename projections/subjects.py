"""What a memory is about, as its writer names it: an id, a path, or a symbol in a file."""

import re

from eventstore import builders
from eventstore.errors import invalid
from projections.draft import Draft
from projections.entity import Entity
from projections.projects import PERSONAL


def subject_named(draft: Draft, id_or_path: str) -> Entity:
    """An entity that exists, or a file or symbol, which need not yet."""
    near = (draft.project, draft.directory.of_key(PERSONAL))
    if known := next(filter(None, (draft.within(p, id_or_path) for p in near)), None):
        return known
    has_type_prefix = re.match(r"[\w/-]{2,}:", id_or_path)
    is_path = id_or_path.startswith(builders.FILE_PREFIX) or not has_type_prefix
    cited = builders.cited_symbol(id_or_path)
    if cited and (is_path or (id_or_path.startswith("symbol:") and not draft.find(id_or_path))):
        file = draft.file(cited[0])
        symbol = builders.symbol(file.fields["path"], cited[1])
        return draft.mention(symbol, draft.project_of(file))
    if not is_path:
        return draft.require(id_or_path)
    if "*" in id_or_path:
        raise invalid(f"{id_or_path!r} is a pattern. Name each file, or their folder.")
    return draft.file(re.sub(r"(\.\w+):\d+(?:[-:]\d+)?$", r"\1", id_or_path))  # Less its lines.
