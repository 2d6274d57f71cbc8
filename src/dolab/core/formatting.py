"""Formatting of lists and counts in messages, and normalisation of name arguments."""

from collections.abc import Iterable

Names = str | Iterable[str]


def normalize_names(names: Names) -> tuple[str, ...]:
    """Return a tuple without duplicates. Sets are sorted, as their order varies between runs."""
    if isinstance(names, str):
        return (names,)
    return tuple(sorted(names) if isinstance(names, set | frozenset) else dict.fromkeys(names))


def format_list(items: Iterable[str], max_count: int = 8) -> str:
    """Return 'a', 'a and b' or 'a, b and c'; beyond `max_count` items, 'a, b and 7 more'."""
    words = list(items)
    if len(words) > max_count:
        words[max_count - 1 :] = [f"{len(words) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def append_unit(label: str, unit: str | None) -> str:
    return f"{label} ({unit})" if unit else label
