import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.datasets import make_blobs, make_circles, make_swiss_roll
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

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
