"""What a user says about a graph file, and which of its numbers are used."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rcf_torch._runtime.errors import check, notify
from rcf_torch.networks.arcs import Arcs, Remedies, merged
from rcf_torch.networks.network import Network

ROLES = "weight", "length", "conductance"
_RESULTS = "resistance", "resistance_curvature", "ricci_curvature", "community"


@dataclass(frozen=True)
class Options:
    """The keywords of `read_graph`."""

    weight: str | None
    length: str | None
    unweighted: bool
    min_length: float | None
    source: str | None
    target: str | None
    header: bool | None
    matrix: bool | None
    bipartite: bool | None
    directed: bool | None
    names: str | None

    @property
    def named_numbers(self) -> dict[str, str]:
        """The column or attribute that the user gave for each role."""
        named = {"weight": self.weight, "length": self.length}
        return {role: str(name) for role, name in named.items() if name}

    @property
    def numbers_are_settled(self) -> bool:
        return bool(self.named_numbers) or self.unweighted

    def refuse(self, kind_of_file: str, *options: str) -> None:
        """An option that does not apply is an error, so that none is ignored."""
        for option in options:
            check(getattr(self, option) is None, f"--{option} does not apply to {kind_of_file}")

    def network(
        self, arcs: Arcs, directed: bool | None, locate: Callable[[int], str] | None = None
    ) -> Network:
        """`directed` is what the file says, which the user may overrule."""
        return merged(
            arcs.with_min_length(self.min_length),
            directed if self.directed is None else self.directed,
            Remedies("--min-length", "--unweighted"),
            locate,
        )


def numbers_by_name(names: Iterable[str]) -> dict[str, str]:
    """For each role, the column or attribute that is named after it."""
    found = {name.casefold(): name for name in names if name.casefold() in ROLES}
    if "weight" in found:
        found.pop("conductance", None)
    return found


def notify_unused(names: Iterable[str]) -> None:
    if unused := [name for name in names if name not in _RESULTS[1:]]:
        notify(f"not used: {', '.join(unused)}; see --weight and --length")


def kept_name(name: str) -> str:
    """The name under which an attribute is written again, so that it never passes for a result."""
    return f"input_{name}" if name.casefold() in ROLES + _RESULTS else name
