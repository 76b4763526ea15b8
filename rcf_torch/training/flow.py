"""The keys that describe a flow, in any section of a configuration."""

from dataclasses import dataclass, replace
from typing import Any, Self

from rcf_torch._runtime.errors import UserError, check_choice
from rcf_torch.edge_coherence import LEAK
from rcf_torch.flow import FlowSettings

_RULES = "stable", "coherence"  # A step of the paper's rule can fail in the middle of a run.


@dataclass
class FlowKeys:
    rule: str = "stable"  # or coherence
    n_iter: int | None = None  # This and eta are by default the rule's own.
    eta: float | None = None
    leak: float = LEAK  # for the coherence rule

    def completed(self, section: str, default_n_iter: int | None = None) -> Self:
        """Checked, and with numbers in place of None, so that a run records what it uses."""
        check_choice(f"{section}.rule", self.rule, _RULES)
        options = self.flow_options()
        if self.n_iter is None:
            options["n_iter"] = default_n_iter
        try:
            flow = FlowSettings.checked(**options)
        except ValueError as error:
            raise UserError(f"{section}.{error}") from error
        return replace(self, n_iter=flow.n_iter, eta=flow.eta)

    def flow_options(self) -> dict[str, Any]:
        """Keywords for a module that takes a flow. A file may hold a leak for another rule."""
        options = {"rule": self.rule, "n_iter": self.n_iter, "eta": self.eta}
        return options | ({"leak": self.leak} if self.rule == "coherence" else {})
