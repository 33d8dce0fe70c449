"""The start of a text, with a mark if there was more. The mark is one of its `characters`."""


def within(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 1]}…"


def line(text: str, characters: int) -> str:
    """With single spaces between its words."""
    return within(" ".join(text.split(maxsplit=characters)[:characters]), characters)
