"""Telling the format of a graph file, by how it starts or else by its name."""

import re
from pathlib import Path

from rcf_torch._runtime.errors import UserError

_START_SIZE = 1 << 14
_XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|graphml|gexf)")
_COMMENTS = r"(?:\s*[#%].*\n)*+\s*"
_STARTS = {
    "Matrix Market": re.compile(r"\s*%+MatrixMarket", re.IGNORECASE),
    "GML": re.compile(_COMMENTS + r"(?:(?:Creator|Version) .*\s+)*graph\s*\["),
    "Pajek": re.compile(_COMMENTS + r"\*(?:network|vertices)\b", re.IGNORECASE),
    "DIMACS": re.compile(r"\s*(?:c\b.*\s+)*+p[ \t]+(?:sp|edges?|col|max|min|tw)[ \t]+\d+[ \t]+\d"),
    "DOT": re.compile(_COMMENTS + r"(?:strict\s+)?(?:di)?graph\b[^\n{,]*\s*\{(?!['}])"),
    "JSON": re.compile(r'\s*(?:\{\s*"|\[\s*[\[{])'),
    "a list of tuples": re.compile(r"\s*[(\[](?:\d+|'[^'\n]*'), ?[^\n]*[)\]],?[ \t]*(?:\n|$)"),
    "an adjacency list": re.compile(r"\s*\d+:\s.*\n\d+:\s"),
    "UCINET": re.compile(r"\s*dl[\s,]+n\w?\s*=", re.IGNORECASE),
    "GDF": re.compile(r"\s*nodedef>"),
    "LEDA": re.compile(_COMMENTS + r"LEDA\.GRAPH"),
    "networkx edge list": re.compile(_COMMENTS + r"[^\n{]+[ \t,;|]\{(?:'.*)?\}[ \t]*(?:\n|$)"),
}
_SUFFIXES = {".mtx": "Matrix Market", ".gml": "GML"}
_UNREAD_SUFFIXES = {
    "Cytoscape's SIF": ".sif",
    "DIMACS": ".gr .dimacs .col .clq",
    "METIS": ".graph .metis",
    "an adjacency list": ".adjlist .adj .multiline_adjlist",
    "LGL": ".lgl",
    "TGF": ".tgf",
    "DOT": ".dot .gv",
    "graph6 or sparse6": ".g6 .s6",
    "JSON": ".json .jsonl .cyjs .geojson",
    "a workbook": ".xlsx .xls .ods",
    "a binary format": ".parquet .feather .npy .npz .mat .pt .pkl .pickle .gpickle .h5 .rds .gt",
    "an archive": ".zip .tar .tgz .bz2 .xz .zst .7z",
}


def check_suffix(path: Path) -> None:
    for name, suffixes in _UNREAD_SUFFIXES.items():
        if _suffix(path) in suffixes.split():
            raise unread(path, name)


def is_xml(path: Path, content: bytes) -> bool:
    return _suffix(path) in (".graphml", ".gexf", ".xml") or bool(_XML_START.match(content))


def text_format(path: Path, text: str) -> str | None:
    """The format's name, or None for rows of cells."""
    start = text[:_START_SIZE]
    found = (name for name, pattern in _STARTS.items() if pattern.match(start))
    return next(found, _SUFFIXES.get(_suffix(path)))


def unread(path: Path, name: str) -> UserError:
    return UserError(
        f"{path} is {name}, which is not read. Save the graph as GraphML, or as a .csv file with "
        "the header source,target and one edge in each row"
    )


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
