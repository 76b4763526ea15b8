"""Testing a network under the three protocols."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from rcf_torch._runtime import ranks
from rcf_torch.dml import metrics, model
from rcf_torch.dml.config import Config
from rcf_torch.dml.images import Images
from rcf_torch.retrieval import smooth_embeddings
from rcf_torch.training.progress import track

Figures = dict[str, dict[str, float]]  # by protocol


@torch.no_grad()
def embed(
    network: nn.Module,
    images: Images,
    config: Config,
    order: np.ndarray | None = None,
    batch_size: int | None = None,
) -> Tensor:
    """The embeddings in the data set's order, from batches taken in `order` and shared by ranks."""
    positions = torch.arange(len(images)) if order is None else torch.from_numpy(order)
    rank, count = ranks.position()
    batches = positions.split(batch_size or config.evaluation.batch_size)[rank::count]
    loader = DataLoader(
        images,
        batch_sampler=[batch.tolist() for batch in batches],
        num_workers=config.data.workers,
    )
    device, was_training = next(network.parameters()).device, network.training
    network.eval()
    tracked = track(loader, "Embedding", len(loader), config.progress and rank == 0)
    outputs = [network(pixels.to(device)).cpu() for pixels, _ in tracked]
    network.train(was_training)
    shares = ranks.gather_objects(list(zip(batches, outputs, strict=True)))
    found, values = zip(*(pair for share in shares for pair in share), strict=True)
    return torch.cat(values)[torch.cat(found).argsort()].to(device)


def further_protocols(
    network: model.Embedder, images: Images, embeddings: Tensor, config: Config
) -> Iterator[tuple[str, dict[str, float]]]:
    """The name and the figures of each chosen test beside the inductive one of `embeddings`."""
    labels, settings = torch.from_numpy(images.split.labels), config.evaluation
    if "transductive" in settings.protocols:
        ordered = metrics.canonical_order(embeddings, labels)
        smoothed = smooth_embeddings(
            embeddings[ordered], settings.k, lam=settings.lam, rule="stable"
        )
        yield "transductive", metrics.measure(smoothed, labels[ordered.cpu()])
    if "batch-mixing" in settings.protocols:
        mixing = model.build(config, pretrained=False, mix_in_eval=True).to(embeddings.device)
        mixing.load_state_dict(network.state_dict())
        by_class = images.split.labels.argsort(kind="stable")
        orders = {
            "batch-mixing, sorted by class (leaks labels)": by_class,
            "batch-mixing, shuffled (control)": np.random.RandomState(0).permutation(by_class),
        }
        for name, order in orders.items():
            mixed = embed(mixing, images, config, order, config.batch.size)
            yield name, metrics.measure(mixed, labels)
    if settings.untrained:
        torch.manual_seed(config.seed)
        untrained = model.Embedder(config.model, config.data.image_size).backbone
        features = embed(untrained.to(embeddings.device), images, config)
        yield "inductive, untrained backbone", metrics.measure(features, labels)
