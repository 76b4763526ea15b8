"""What the names in an edge list's header say."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_SOURCE = re.compile(r"(source|src|from|origin|start|sender|head)(node)?(id)?|u|(node|id)[1a]")
_TARGET = re.compile(
    r"(target|tgt|dst|to|dest|destination|end|receiver|recipient|tail)(node)?(id)?|v|(node|id)[2b]"
)
_OFTEN_NO_NODE = {"start", "head", "u"}
_MEASURES = {"time", "date", "year", "at", "lat", "lon", "lng", "latitude", "longitude", "x", "y"}
_INDEX = re.compile(r"|#|index|unnamed: \d+|level_\d+", re.IGNORECASE)
_ID = re.compile(r"(edge|link|row|record|line)?(id|no|nr|num|number|key)?|[fgo]id|objectid")
_NUMBER = re.compile(r"w|weight|length|len|dist.*|cost|km|time.*|ts|date|year|value|resistance")
_PERSON = re.compile(r"(user|customer|author|actor|reader|student|person)(id)?")
_THING = re.compile(r"(item|movie|film|product|book|song|artist|paper|course|group|event)(id)?")


class NamedPair(NamedTuple):
    source: int
    target: int
    is_sure: bool  # True for source and target; false for start and end, or gene_a and gene_b


def named_pairs(names: list[str]) -> list[NamedPair]:
    """The pairs of columns that are named like the two ends of an edge."""
    plain = [_plain(name) for name in names]
    sources = [column for column, name in enumerate(plain) if _SOURCE.fullmatch(name)]
    targets = [column for column, name in enumerate(plain) if _TARGET.fullmatch(name)]
    pairs = [
        NamedPair(source, target, plain[source] not in _OFTEN_NO_NODE)
        for source, target in zip(sources, targets, strict=False)
    ]
    taken = {*sources, *targets}
    return pairs + [pair for pair in _matching_pairs(names) if pair.source not in taken]


def _matching_pairs(names: list[str]) -> Iterator[NamedPair]:
    """Names that differ only in a word for the end: from_stop and to_stop, or gene1 and gene2."""
    sources: dict[tuple[str, ...], int] = {}
    targets: dict[tuple[str, ...], int] = {}
    for column, name in enumerate(names):
        words = [word.casefold() for word in _WORD.findall(name)]
        if len(words) < 2 or _MEASURES.intersection(words):
            continue
        for at, word in enumerate(words):
            rest = (*words[:at], *words[at + 1 :])
            if not rest[0].isalpha():
                continue
            if word in ("1", "a") or _SOURCE.fullmatch(word):
                sources.setdefault(rest, column)
            elif word in ("2", "b") or _TARGET.fullmatch(word):
                targets.setdefault(rest, column)
    for rest, source in sources.items():
        if targets.get(rest, source) != source:
            yield NamedPair(source, targets[rest], False)


def is_index(name: str) -> bool:
    """As pandas, R and spreadsheets head their row numbers."""
    return bool(_INDEX.fullmatch(name))


def may_be_edge_id(name: str) -> bool:
    return bool(_ID.fullmatch(_plain(name)))


def is_number_name(name: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(name)))


def are_two_kinds(source: str, target: str) -> bool:
    """Whether the names are like user and item."""
    either_way = (_plain(source), _plain(target)), (_plain(target), _plain(source))
    return any(_PERSON.fullmatch(a) and _THING.fullmatch(b) for a, b in either_way)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
