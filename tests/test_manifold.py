import pickle

import networkx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.datasets import load_digits, make_blobs, make_circles, make_swiss_roll
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rcf_torch as rcf
from rcf_torch.dml import metrics
from rcf_torch.engines.sparse import planning
from rcf_torch.manifold import CurvatureFlowEmbedding, CurvatureFlowGraph

FLOWS = ["resistance", "ollivier", None]


@parametrize_with_checks(
    [
        kind(**options)
        for kind in (CurvatureFlowEmbedding, CurvatureFlowGraph)
        for options in ({}, {"flow": "ollivier", "metric": "cosine"}, {"affinity": "precomputed"})
    ]
)
@pytest.mark.filterwarnings("ignore:Array is not symmetric")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n", "features"), [(100, 3), (900, 1), (900, 6)])  # One for each solver.
def test_the_embedding_solves_the_eigenproblem(n, features):
    model = CurvatureFlowEmbedding(3, 12).fit(np.random.default_rng(0).random((n, features)))
    weight = model.affinity_matrix_.toarray()
    degree = np.diag(weight.sum(1))
    expected = scipy.linalg.eigh(degree - weight, degree, subset_by_index=(1, 3))[1]
    np.testing.assert_allclose(
        abs(model.embedding_), abs(expected) * weight.sum() ** 0.5, atol=1e-3
    )


def spectra(model):
    """The eigenvalues that the coordinates have, and those that they should have."""
    weight, found = model.affinity_matrix_.toarray(), model.embedding_
    degree = np.diag(weight.sum(1))
    gram = found.T @ degree @ found / weight.sum()
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-6)
    wanted = {"subset_by_index": (1, len(gram)), "eigvals_only": True}
    expected = scipy.linalg.eigh(degree - weight, degree, **wanted)
    return np.diag(found.T @ (degree - weight) @ found) / weight.sum(), expected


def cylinder(around, along):
    angle, height = np.mgrid[:around, :along].reshape(2, -1) * 2 * np.pi / around
    return np.c_[np.cos(angle), np.sin(angle), height]


SYMMETRIC_GRAPHS = {
    "wide grid": networkx.grid_graph((20, 20)),
    "wide torus": networkx.grid_graph((26, 26), periodic=True),
    "wide cube": networkx.grid_graph((9, 9, 9)),
    "ring": networkx.cycle_graph(400),
    "narrow torus": networkx.grid_graph((18, 18), periodic=True),
    "narrow cube": networkx.grid_graph((7, 7, 7)),
    "hypercube": networkx.hypercube_graph(9),
    "tree": networkx.balanced_tree(4, 4),
    "ring of cliques": networkx.ring_of_cliques(8, 40),
    "star": networkx.star_graph(320),
    "clique": networkx.complete_graph(310),
}


@pytest.mark.parametrize("dimensions", [2, 3, 7])
@pytest.mark.parametrize("name", SYMMETRIC_GRAPHS)
def test_no_copy_of_a_repeated_eigenvalue_is_skipped(name, dimensions):
    matrix = networkx.to_scipy_sparse_array(SYMMETRIC_GRAPHS[name])
    model = CurvatureFlowEmbedding(dimensions, affinity="precomputed")
    first = model.fit_transform(matrix)
    np.testing.assert_allclose(*spectra(model), rtol=1e-5)
    np.testing.assert_array_equal(model.fit_transform(matrix), first)


@pytest.mark.parametrize("link", [1e-4, 1e-6])
def test_a_ring_of_nearly_separate_clusters_becomes_a_circle(link):
    cluster = networkx.to_numpy_array(networkx.random_regular_graph(8, 60, seed=0))
    matrix = np.kron(np.eye(8), cluster)
    matrix[::60, ::60] += link * networkx.to_numpy_array(networkx.cycle_graph(8))
    model = CurvatureFlowEmbedding(affinity="precomputed", flow=None).fit(matrix)
    np.testing.assert_allclose(*spectra(model), rtol=1e-3)


def test_a_regular_cylinder_keeps_both_of_its_round_axes():
    model = CurvatureFlowEmbedding(n_neighbors=8).fit(cylinder(60, 12))
    np.testing.assert_allclose(*spectra(model), rtol=1e-5)
    radius = np.linalg.norm(model.embedding_, axis=1)
    assert radius.std() < 0.02 * radius.mean()


@pytest.mark.parametrize(
    "points",
    [
        cylinder(40, 10),
        np.mgrid[:19, :19].reshape(2, -1).T,
        np.r_[cylinder(9, 4), cylinder(9, 4) + 50, cylinder(9, 1)],
    ],
    ids=["cylinder", "grid", "equal components and copies"],
)
def test_the_order_of_the_points_does_not_matter(points):
    order = np.random.default_rng(0).permutation(len(points))
    model, shuffled = (CurvatureFlowEmbedding().fit(rows) for rows in (points, points[order]))
    np.testing.assert_array_equal(shuffled.embedding_, model.embedding_[order])
    np.testing.assert_array_equal(shuffled.transform(points + 0.5), model.transform(points + 0.5))


@pytest.mark.parametrize("flow", FLOWS)
def test_a_swiss_roll_unrolls_with_its_new_points(flow):
    points, along = make_swiss_roll(1700, random_state=0)
    model = CurvatureFlowEmbedding(flow=flow).fit(points[:1500])
    assert abs(spearmanr(model.transform(points)[:, 0], along).statistic) > 0.99
    plain = CurvatureFlowGraph(flow=None).fit_transform(points[:1500])
    assert (abs(model.affinity_matrix_ - plain).max() > 0.01) == (flow is not None)


@pytest.mark.parametrize("flow", FLOWS)
def test_precomputed_affinities_give_the_same(flow):
    points = np.random.default_rng(0).random((200, 4))
    graph = CurvatureFlowGraph(flow=None).fit(points)
    expected = CurvatureFlowEmbedding(flow=flow).fit(points)
    for matrix in graph.affinity_matrix_, graph.affinity_matrix_.toarray() + np.eye(200):
        model = CurvatureFlowEmbedding(flow=flow, affinity="precomputed").fit(matrix)
        np.testing.assert_allclose(model.embedding_, expected.embedding_, atol=1e-8)
    new = points[:9] + 0.01
    np.testing.assert_allclose(model.transform(graph.transform(new)), expected.transform(new))
    with pytest.raises(ValueError, match="row 0 has no affinity"):
        model.transform(np.zeros((1, 200)))


def test_components_stay_apart_and_keep_their_shape():
    points, blob = make_blobs(700, centers=7, cluster_std=0.1, center_box=(-99, 99), random_state=0)
    model = CurvatureFlowEmbedding().fit(points[:600])
    embedding = model.transform(points)
    assert adjusted_rand_score(blob, KMeans(7, random_state=0).fit_predict(embedding)) == 1
    assert all(embedding[blob == b].std(0).min() > 0.5 for b in range(7))


def test_duplicates_and_an_outlier_do_not_capture_the_map():
    points, along = make_swiss_roll(1000, random_state=0)
    spoiled = np.r_[points, points[[3] * 40 + [7] * 40], [[1e4] * 3]]
    embedding = CurvatureFlowEmbedding().fit_transform(spoiled)
    assert abs(spearmanr(embedding[:1000, 0], along).statistic) > 0.99
    assert (embedding[1000:1040] == embedding[3]).all()
    assert abs(embedding).max() < 10


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_spectral_clustering_takes_the_graph():
    points, ring = (
        np.r_[a, a[[0] * 30]] for a in make_circles(400, noise=0.04, factor=0.5, random_state=0)
    )
    clusters = SpectralClustering(2, affinity="precomputed", random_state=0)
    found = make_pipeline(CurvatureFlowGraph(), clusters).fit_predict(points)
    assert adjusted_rand_score(ring, found) == 1


@given(
    st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 1)), min_size=1, max_size=12),
    st.integers(1, 5),
    st.integers(1, 12),
    st.sampled_from(FLOWS),
)
def test_a_handful_of_points(points, dimensions, neighbours, flow):
    points = np.array(points)
    model = CurvatureFlowEmbedding(dimensions, neighbours, flow).fit(points)
    assert model.embedding_.shape == (len(points), dimensions)
    assert np.isfinite(model.transform(points + 0.5)).all()
    np.testing.assert_array_equal(model.transform(points), model.embedding_)
    assert scipy.linalg.issymmetric(model.affinity_matrix_.toarray())


@pytest.mark.parametrize(
    ("options", "flow"),
    [
        ({}, {"rule": "coherence", "n_iter": 1}),
        ({"leak": 0.2}, {"rule": "coherence", "n_iter": 1, "leak": 0.2}),
        ({"rule": "coherence", "n_iter": 2}, {"rule": "coherence", "n_iter": 2}),
        ({"rule": "stable"}, {"rule": "stable"}),
        ({"n_iter": 6}, {"rule": "stable", "n_iter": 6}),
        ({"eta": 0.7}, {"rule": "stable", "eta": 0.7}),
    ],
)
def test_the_rule_follows_from_the_options(options, flow):
    points = np.random.default_rng(0).random((80, 4))
    plain = CurvatureFlowGraph(flow=None).fit_transform(points).toarray()
    found = CurvatureFlowGraph(**options).fit_transform(points).toarray()
    np.testing.assert_allclose(found, rcf.resistance_flow(torch.tensor(plain), **flow))


def test_a_model_pickled_without_a_rule_keeps_the_stable_one():
    points = np.random.default_rng(0).random((80, 4))
    model = CurvatureFlowEmbedding(n_iter=1, eta=0.2).fit(points)
    del model.rule, model.leak
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.fit_transform(points), model.embedding_)


def smoothed(points):
    return rcf.smooth_embeddings(torch.tensor(points)).numpy()


def test_a_sketch_ignores_the_order_of_the_rows(monkeypatch):
    random = np.random.default_rng(0)
    points, order = random.standard_normal((700, 8)), random.permutation(700)
    graph = CurvatureFlowGraph(flow=None).fit_transform(points)
    embed = CurvatureFlowEmbedding().fit_transform
    flow = CurvatureFlowGraph(affinity="precomputed").fit_transform
    exact = smoothed(points), embed(points), flow(graph)
    monkeypatch.setattr(planning, "analyse_if_affordable", lambda *_: None)

    for function, unsketched in zip((smoothed, embed), exact[:2], strict=True):
        assert abs(function(points) - unsketched).max() > 1e-4
        np.testing.assert_array_equal(function(points[order]), function(points)[order])
    assert abs(flow(graph) - exact[2]).max() > 1e-4
    for matrix in graph, graph.sign():
        assert abs(flow(matrix[order][:, order]) - flow(matrix)[order][:, order]).max() < 1e-12


def test_smoothing_by_coherence_improves_retrieval():
    x, labels = (torch.tensor(array[:900]) for array in load_digits(return_X_y=True))
    default, stable = (
        metrics.measure(rcf.smooth_embeddings(x, rule=rule), labels, clustering=False)["MAP@R"]
        for rule in (None, "stable")
    )
    assert default > stable


def test_a_chain_of_light_nodes_does_not_join_heavy_clusters():
    chain = 1e-4 ** np.r_[[0] * 9, 1, 2, 3, 4, 3, 2, 1, [0] * 9]
    matrix = np.diag(chain, 1) + np.diag(chain, -1)
    embedding = CurvatureFlowEmbedding(1, flow=None, affinity="precomputed").fit_transform(matrix)
    assert embedding[:10].std() > 0.5
    assert embedding[-10:].std() > 0.5


@pytest.mark.parametrize("features", [2, 12])  # One for each sparse solver.
def test_an_outlier_lands_among_its_neighbours(features):
    points = np.random.default_rng(0).standard_normal((900, features))
    points[0] *= 1e4
    embedding = CurvatureFlowEmbedding().fit_transform(points)
    assert abs(embedding[0]).max() < 2 * abs(embedding[1:]).max() < 30


@pytest.mark.parametrize("n_iter", [3, 8, 30])
def test_the_map_of_a_long_flow_is_finite(n_iter):
    model = CurvatureFlowEmbedding(8, rule="coherence", n_iter=n_iter)
    embedding = model.fit_transform(load_digits().data)
    assert len(np.unique(embedding, axis=0)) > len(embedding) / 2
    assert np.isfinite(embedding).all()


@pytest.mark.parametrize("steps", [{"n_iter": 0}, {"n_iter": 4}, {"eta": 0.7}])
def test_smoothing_with_steps_but_no_rule_takes_the_stable_one(steps):
    x = torch.randn(60, 5)
    expected = rcf.smooth_embeddings(x, rule="stable", **steps)
    assert torch.equal(rcf.smooth_embeddings(x, **steps), expected)
