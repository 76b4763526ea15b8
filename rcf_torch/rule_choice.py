"""The rule of the tools that choose one themselves."""

from rcf_torch.flow_rules import Rule


def chosen_rule(rule: Rule | None, n_iter: int | None, eta: float | None) -> Rule:
    """Coherence, unless steps are given without a rule.

    Steps of the stable rule are safe at any size, but as many of the coherence rule would break a
    graph into small cliques.
    """
    if rule is not None:
        return rule
    return "coherence" if n_iter is None and eta is None else "stable"
