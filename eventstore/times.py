"""Instants, stored as microseconds since 1970 in UTC."""

import re
import time
from datetime import UTC, datetime, timedelta

from eventstore.errors import invalid

SECOND = 1_000_000
DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def from_datetime(moment: datetime) -> int:
    """A time without a zone is UTC."""
    aware = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND


def to_datetime(instant: int) -> datetime:
    return _EPOCH + instant * _MICROSECOND


def iso(instant: int) -> str:
    return to_datetime(instant).isoformat().replace("+00:00", "Z")


def parse(text: str, name: str) -> int:
    """An ISO 8601 time or an age such as `3d ago`. `name` is the argument to blame."""
    text = text.strip()
    try:
        if not text.lower().endswith("ago"):
            return from_datetime(datetime.fromisoformat(text))
        return from_datetime(to_datetime(now()) - _duration(text[:-3].strip().lower()))
    except (ValueError, OverflowError):
        raise invalid(
            f"{name} is not a time: {text[:80]!r}. Send an ISO 8601 time such as "
            "2026-03-01T09:30:00Z, or an age such as '3d ago'."
        ) from None


def _duration(text: str) -> timedelta:
    from pytimeparse.timeparse import timeparse

    if long := re.fullmatch(r"(\d{1,4}) ?(?:(mo|months?)|y|years?)", text):
        return timedelta(days=int(long[1]) * (30 if long[2] else 365))
    seconds = timeparse(text) if len(text) < 80 else None
    if seconds is None or seconds < 0:
        raise ValueError(text)
    return timedelta(seconds=seconds)
