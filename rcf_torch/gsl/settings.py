"""Which settings take effect in a run. Others are refused on the command line."""

from pathlib import Path

from rcf_torch.gsl.config import Config


def unused(config: Config) -> dict[str, str]:
    """The keys and sections that have no effect on a run of `config`, each with the reason."""
    reasons = {}

    def add(reason: str, *keys: str) -> None:
        reasons.update(dict.fromkeys(keys, reason))

    variant, path = config.variant, config.data.path
    if path:
        add(f"data.path is {path}; set data.path=null to use it", "data.name")
    else:
        add("only a file takes it; set data.path", "data.fill_missing", "data.encoding")
    if path and Path(path).suffix.lower() == ".npz":
        add("an npz file is not text", "data.encoding")
    if variant == "mlp":
        add("the variant mlp has no graph", "graph", "classifier.edge_dropout")
    if variant == "knn-gcn":
        keys = "graph.generator", "graph.activation", "graph.refresh_every"
        add("the variant knn-gcn has a fixed graph", *keys)
    if variant in ("mlp", "knn-gcn"):
        add(f"the variant {variant} has no denoiser", "denoiser", "warm_up")
    if variant not in ("flow", "flow+loss"):
        add(f"the variant {variant} has no flow", "flow")
    if config.flow.rule != "coherence":
        add("it goes with flow.rule=coherence", "flow.leak", "flow.method")
    if variant == "flow":
        add("only the variant flow+loss has a curvature loss", "flow.loss_weight", "flow.target")
    if config.graph.generator == "fp":
        add("the generator fp has no activation", "graph.activation")
    return reasons
