"""What a gallery was built with."""

import typing
from dataclasses import dataclass

from rcf_torch.diffusion import check_alpha
from rcf_torch.engines.points.search import Method
from rcf_torch.graph import checks

MOST_DIMENSIONS = 4096


@dataclass
class Settings:
    """The options of `Gallery`, and its constants, which a saved gallery keeps if ours change."""

    k: int
    n_iter: int
    leak: float
    alpha: float
    dimensions: int
    method: Method
    seed: int
    sharpness: float = 2.0  # The power of the graph's Gaussian weights
    query_links: int = 10
    query_sharpness: float = 8.0
    direct_share: float = 0.05  # Of a score, the part that is plain similarity

    def __post_init__(self) -> None:
        for name, least in ("k", 1), ("n_iter", 0), ("dimensions", 1), ("seed", 0):
            checks.count(name, getattr(self, name), least)
            setattr(self, name, int(getattr(self, name)))
        self.leak, self.alpha = float(self.leak), float(self.alpha)
        check_alpha(self.alpha)
        if self.dimensions > MOST_DIMENSIONS:
            raise ValueError(f"dimensions must be at most {MOST_DIMENSIONS}, not {self.dimensions}")
        if self.method not in typing.get_args(Method):
            raise ValueError(
                f"method must be one of {typing.get_args(Method)}, not {self.method!r}"
            )
