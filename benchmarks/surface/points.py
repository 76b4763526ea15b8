"""All that starts from points: graphs, layers, estimators and SLAPS."""

from functools import partial

import plain
import torch
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import kneighbors_graph
from torch.nn.functional import dropout, normalize

import rcf_torch as rcf
from surface.case import Case, both_ways
from surface.ricci import by_orcut


def cloud(n, features=32):
    """Four dimensions, folded into more."""
    torch.manual_seed(0)
    return (torch.randn(n, 4) @ torch.randn(4, features) / 2).tanh()


def search(features, n):
    x = cloud(n, features)
    rival = partial(kneighbors_graph, x.numpy(), 10, mode="distance")
    return Case(partial(rcf.knn_graph, x, 10), rival, n * n * features * (features > 8))


def batched_search(n):
    x, batch = cloud(n), torch.arange(n) // 25
    rival = torch.vmap(partial(plain.knn, k=10))
    return Case(partial(rcf.knn_graph, x, 10, batch=batch), partial(rival, x.view(-1, 25, 32)))


def against_dense(ours, theirs, backward, n, shrink=1):
    x = cloud(max(24, n // shrink), 32 if shrink == 1 else 512)
    return Case(both_ways(ours, x, backward), both_ways(theirs, x, backward))


def plain_graph(x):
    return plain.flow(plain.knn(x, 10), 1, 0.2)


def plain_smoothing(x):
    unit = normalize(x)
    weight = plain_graph(unit)
    return normalize(unit + weight / weight.max() @ unit)


def ollivier_graph(n):
    x = cloud(n)

    def rival():
        graph = kneighbors_graph(x.numpy(), 10, mode="distance")
        graph = graph.maximum(graph.T).tocoo()
        once = graph.row < graph.col
        edge_index = torch.tensor(graph.row[once]), torch.tensor(graph.col[once])
        return by_orcut(torch.stack(edge_index), torch.tensor(graph.data[once]).square().exp())

    return Case(partial(rcf.dgsl_ocf, x), rival)


def embedding(n):
    x = cloud(n).numpy()
    rivals = rcf.manifold.CurvatureFlowEmbedding(rule="stable"), SpectralEmbedding(n_neighbors=10)
    return Case(*(partial(rival.fit_transform, x) for rival in rivals))


def graph_transformer(n):
    x = cloud(n)
    ours = partial(rcf.manifold.CurvatureFlowGraph(rule="stable").fit_transform, x.numpy())
    return Case(ours, partial(plain_graph, x), shared=("graph", n))


def geometric_graph(n):
    from torch_geometric.data import Data

    ours = partial(rcf.transforms.DGSLGraph(), Data(x := cloud(n)))
    return Case(ours, partial(plain_graph, x), shared=("graph", n))


def slaps(n):
    """Without the flow, against SLAPS on dense matrices."""
    gsl, x = rcf.gsl, cloud(n)
    graph, denoiser = gsl.LearnedGraph(gsl.DiagonalGenerator(32, 10)), gsl.GCN(32, 512, 32)
    model = gsl.SLAPS(gsl.GCN(32, 32, 10), graph, gsl.Denoiser(denoiser))

    def ours():
        logits, denoising, *_ = model(x)
        (logits.square().mean() + denoising).backward()

    def rival():
        unit = normalize(graph.generator.embedding(x))
        cosine = unit @ unit.T
        kept = (cosine * torch.zeros_like(cosine).scatter_(1, cosine.topk(11).indices, 1)).relu()
        scale = (weight := (kept + kept.T) / 2).sum(1).rsqrt()
        weight, hidden = scale[:, None] * weight * scale, torch.rand_like(x) < 0.2
        logits, restored = (
            weight @ net.second.linear(dropout(net.first.linear(weight @ given).relu()))
            for net, given in ((model.classifier, x), (denoiser, x * ~hidden))
        )
        (logits.square().mean() + ((restored - x) * hidden).square().mean()).backward()

    return Case(ours, rival)


def rows():
    for features in 3, 32, 512:
        yield "knn_graph", f"(n, {features})", "scikit-learn", partial(search, features)
    yield "knn_graph", "batches of 25", "dense", batched_search
    inserted = rcf.insert_flow_layer(torch.nn.Sequential(torch.nn.Identity()), after="0")
    for name, form, ours, theirs in (
        ("knn_graph*", 1, lambda x: rcf.knn_graph(x, 10)[1], partial(plain.knn, k=10)),
        ("dgsl_rcf*", 1, lambda x: rcf.dgsl_rcf(x)[1], plain_graph),
        ("smooth_embeddings", 1, partial(rcf.smooth_embeddings, rule="stable"), plain_smoothing),
        ("GeometricFlowLayer*", 10, rcf.GeometricFlowLayer(), plain.layer),
        ("insert_flow_layer*", 10, inserted, plain.layer),
        ("CurvatureLoss*", 10, rcf.CurvatureLoss(), lambda x: plain.loss(plain_graph(x))),
    ):
        make = partial(against_dense, ours, theirs, name.endswith("*"), shrink=form)
        yield name, "(n, 32)" if form == 1 else "(n/10, 512), at least 24", "dense", make
    yield "dgsl_ocf", "(n, 32)", "scikit-learn, orcut", ollivier_graph
    yield "CurvatureFlowEmbedding", "(n, 32)", "scikit-learn", embedding
    yield "CurvatureFlowGraph", "(n, 32)", "dense", graph_transformer
    yield "DGSLGraph", "(n, 32)", "dense", geometric_graph
    yield "gsl.SLAPS*", "(n, 32)", "dense", slaps
