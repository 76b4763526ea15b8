"""`FlowLabelSpreading` and `FlowClustering`."""

import pickle
import tracemalloc

import numpy as np
import pandas
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances, roc_auc_score
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from rcf_torch.manifold import FlowClustering, FlowLabelSpreading, sample_graphs

BOTH = pytest.mark.parametrize("model", [FlowLabelSpreading(), FlowClustering(4)], ids=repr)


def blobs(n=200, spread=1.0, seed=0):
    return make_blobs(n, 20, centers=4, cluster_std=spread, random_state=seed)


def few(truth, count=1):
    y = np.full(len(truth), -1)
    for label in np.unique(truth):
        y[np.flatnonzero(truth == label)[:count]] = label
    return y


def widened(X, factor=10**7):
    """Sparse, and far too wide to be made dense."""
    rows = scipy.sparse.csr_array(X)
    entries = rows.data, rows.indices.astype(np.int64) * factor, rows.indptr
    return scipy.sparse.csr_array(entries, (len(X), X.shape[1] * factor))


def answer(model):
    return model.labels_ if isinstance(model, FlowClustering) else model.label_distributions_


# The options, and the input for some rows given the fitted ones.
FORMS = {
    "dense": ({}, lambda X, _: X),
    "sparse": ({}, lambda X, _: scipy.sparse.coo_matrix(X)),
    "wide": ({}, lambda X, _: widened(X)),
    "distances": ({"metric": "precomputed"}, lambda X, fitted: distances(X, fitted)),
    "affinities": ({"affinity": "precomputed"}, lambda X, fitted: affinities(X, fitted)),
}
EACH_FORM = pytest.mark.parametrize(("options", "form"), FORMS.values(), ids=FORMS)


def distances(X, fitted):
    return scipy.spatial.distance.cdist(X, fitted)


def affinities(X, fitted):
    apart = distances(X, fitted)
    return scipy.sparse.csr_matrix((apart <= np.sort(apart)[:, 10, None]) / (1 + apart))


@parametrize_with_checks(
    [
        kind(**options)
        for kind in (FlowLabelSpreading, FlowClustering)
        for options in ({}, {"affinity": "precomputed"}, {"metric": "precomputed"})
    ],
    expected_failed_checks=lambda model: (
        {"check_clustering": "It passes rows, whatever the estimator takes."}
        if "precomputed" in (model.affinity, model.metric)
        else {}
    ),
)
@pytest.mark.filterwarnings("ignore:y holds only", "ignore:.*no path to a label")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@BOTH
@EACH_FORM
def test_each_form_of_input_finds_the_groups_and_places_new_rows(model, options, form):
    X, truth = blobs(260)
    model = clone(model).set_params(**options).fit(form(X[:200], X[:200]), few(truth[:200]))
    model = pickle.loads(pickle.dumps(model))
    found = model.predict(form(X, X[:200]))
    assert adjusted_rand_score(truth, found) == 1
    assert [model.predict(form(X[[i]], X[:200]))[0] for i in (3, 230)] == list(found[[3, 230]])


@BOTH
@EACH_FORM
def test_the_order_of_the_rows_does_not_matter(model, options, form):
    X, truth = blobs(400, spread=9)
    X, y, order = X.round(), few(truth, 3), np.random.default_rng(0).permutation(400)
    model = clone(model).set_params(**options)
    expected = answer(model.fit(form(X, X), y))[order]
    np.testing.assert_array_equal(answer(model.fit(form(X[order], X[order]), y[order])), expected)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_wide_rows_get_the_graph_of_dense_ones(metric):
    X = np.random.default_rng(0).random((80, 30))
    X[X < 0.5], X[5], X[7] = 0, X[6], 0
    kinds = sample_graphs.DenseRows, sample_graphs.SparseRows
    graphs = [kind(scipy.sparse.csr_array(X), 5, 2.0, metric) for kind in kinds]
    dense, sparse = (graph.weights.toarray()[graph.node_of][:, graph.node_of] for graph in graphs)
    np.testing.assert_allclose(sparse, dense, atol=1e-6)
    new = scipy.sparse.csr_array(np.r_[X[:3], X[8:11] + 0.1])
    dense, sparse = (graph.links(new).toarray()[:, graph.node_of] for graph in graphs)
    np.testing.assert_allclose(*(w / w.max(1, keepdims=True) for w in (sparse, dense)), atol=1e-6)


def test_wide_rows_that_share_no_column_take_little_memory():
    X = widened(np.eye(600), 10**6)
    tracemalloc.start()
    graph = sample_graphs.of_rows(X, 5, 2.0, "auto")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**8
    assert graph.weights.nnz <= 2 * 5 * 600


def test_a_sparse_graph_of_distances_is_as_good_as_all_of_them():
    X, truth = blobs(spread=8)
    model, y = FlowLabelSpreading(metric="precomputed"), few(truth, 2)
    expected = clone(model).fit(distances(X, X), y).predict_proba(distances(X + 1, X))
    pipeline = make_pipeline(KNeighborsTransformer(n_neighbors=20, algorithm="kd_tree"), model)
    np.testing.assert_allclose(pipeline.fit(X, y).predict_proba(X + 1), expected, atol=1e-4)


def test_the_static_graph_spreads_by_the_formula():
    X, truth = blobs(60, spread=9)
    weight, y = affinities(X, X).toarray(), few(truth, 2)
    weight = (weight + weight.T) * (1 - np.eye(60))
    model = FlowLabelSpreading(alpha=0.9, n_iter=0, affinity="precomputed").fit(weight, y)
    root, given = np.sqrt(weight.sum(1, keepdims=True)), y[:, None] == range(4)
    walks = np.linalg.inv(np.eye(60) - 0.9 * weight / root / root.T)

    def shares(spread, mass):
        return spread / mass / (spread / mass).sum(1, keepdims=True)

    first = walks @ given
    expected = np.where(y[:, None] >= 0, given, shares(first, first.sum(0)))
    np.testing.assert_allclose(model.label_distributions_, expected, atol=1e-3)

    others = shares(walks * (1 - np.eye(60)) @ given, first.sum(0))
    doubt = np.where(y >= 0, 1 - others[range(60), y], np.nan)
    np.testing.assert_allclose(model.label_doubt(), doubt, atol=1e-3)


def test_digits_from_two_labels_a_class_and_from_none():
    X, truth = load_digits(return_X_y=True)
    model = FlowLabelSpreading().fit(X, few(truth, 2))
    assert np.mean(model.transduction_ == truth) > 0.85
    np.testing.assert_array_equal(model.predict(X), model.transduction_)
    assert adjusted_rand_score(truth, FlowClustering(10).fit_predict(X)) > 0.75


@pytest.mark.parametrize("count", [10, 200])
def test_wrong_labels_are_the_most_doubtful(count):
    X, truth = load_digits(return_X_y=True)
    y = few(truth, count)
    (given,) = np.nonzero(y >= 0)
    y[given[::11]] = (y[given[::11]] + 3) % 10
    doubt = FlowLabelSpreading().fit(X, y).label_doubt()
    assert roc_auc_score((y != truth)[given], doubt[given]) > 0.95
    assert np.isnan(doubt[y < 0]).all()


def test_of_equal_rows_the_outvoted_label_is_doubted():
    X, truth = blobs()
    y = few(truth)
    X, y = np.r_[X, X[[0, 0, 0]]], np.r_[y, y[0], y[0], (y[0] + 1) % 4]
    model = FlowLabelSpreading().fit(X, y)
    assert model.label_doubt()[-1] > 0.9 > model.label_doubt()[0]
    assert model.transduction_[-1] == model.transduction_[0]


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize(
    "shape", [make_moons, lambda n, **options: make_circles(n, factor=0.5, **options)]
)
def test_groups_far_longer_than_a_walk(shape, n):
    X, truth = shape(n, noise=0.05, random_state=0)
    assert np.mean(FlowLabelSpreading().fit(X, few(truth)).transduction_ == truth) > 0.99
    assert adjusted_rand_score(truth, FlowClustering(2).fit_predict(X)) > 0.98


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_classes_of_unequal_sizes(share):
    (X, truth), random = load_digits(return_X_y=True), np.random.default_rng(0)
    is_kept = random.random(len(X)) < 0.75**truth
    X, truth = X[is_kept], truth[is_kept]
    y = np.where(random.random(len(X)) < share, truth, few(truth))
    assert np.mean((FlowLabelSpreading().fit(X, y).transduction_ == truth)[y < 0]) > 0.9


def test_stray_pieces_of_a_graph_use_up_no_cluster():
    X, truth = blobs(400, spread=4)
    pieces = [affinities(X, X), *[np.ones((6, 6))] * 10]
    found = FlowClustering(4, affinity="precomputed").fit_predict(scipy.sparse.block_diag(pieces))
    assert adjusted_rand_score(truth, found[:400]) > 0.9


def test_labels_meet_in_the_middle_of_a_long_line():
    y = np.r_[0, np.full(2998, -1), 1]
    found = FlowLabelSpreading(4).fit(np.arange(3000.0)[:, None], y).transduction_
    assert (np.diff(found) >= 0).all()
    assert 1300 < found.sum() < 1700


def islands():
    """Two far groups of four components each."""
    centres = [[100 * side + 10 * place, 0] for side in (0, 1) for place in range(4)]
    X, island = make_blobs(240, centers=centres, cluster_std=0.1, random_state=0)
    return X, island // 4


@pytest.mark.parametrize("form", [np.asarray, widened])
def test_components_join_the_nearest(form):
    X, side = islands()
    model = FlowLabelSpreading(metric="euclidean").fit(form(X), few(side))
    np.testing.assert_array_equal(model.transduction_, side)
    assert (
        adjusted_rand_score(side, FlowClustering(2, metric="euclidean").fit_predict(form(X))) == 1
    )


def test_precomputed_components_without_a_label_stay_unlabelled():
    X, side = islands()
    graph, model = kneighbors_graph(X, 10), FlowLabelSpreading(affinity="precomputed")
    with pytest.warns(UserWarning, match="180 samples have no path to a label"):
        model.fit(graph, few(side))
    is_known = model.transduction_ >= 0
    np.testing.assert_array_equal(model.transduction_[is_known], side[is_known])
    assert (model.label_distributions_[~is_known] == 0.5).all()
    with pytest.warns(UserWarning, match="no path to a label"):
        assert model.predict(np.zeros((1, 240))) == [-1]
    clusters = FlowClustering(2, affinity="precomputed").fit(graph)
    assert set(clusters.labels_) == {0, 1}
    assert clusters.predict(np.zeros((1, 240))) == [-1]


@pytest.mark.parametrize("container", [list, lambda y: np.array(y, object), pandas.Series])
def test_string_labels(container):
    X, truth = blobs()
    names = ["ant", "bee", "cat", "dog"]
    model = FlowLabelSpreading().fit(X, container([[*names, -1][label] for label in few(truth)]))
    assert list(model.classes_) == names
    assert list(model.transduction_) == [names[label] for label in truth]


@pytest.mark.parametrize("label", [0, 1, 7])
def test_a_single_class_is_everyones(label):
    model = FlowLabelSpreading().fit(blobs()[0], np.r_[label, label, np.full(198, -1)])
    assert (model.transduction_ == label).all()
    assert (model.label_distributions_ == 1).all()


def test_signs_are_two_classes():
    X, side = islands()
    with pytest.warns(UserWarning, match="read as two classes"):
        model = FlowLabelSpreading().fit(X, 2 * side - 1)
    np.testing.assert_array_equal(model.transduction_, 2 * side - 1)


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 2, 12]), st.integers(0, 99))
def test_few_rows_with_copies(n, different, width, seed):
    random = np.random.default_rng(seed)
    _, row = np.unique(random.integers(different, size=n), return_inverse=True)
    X, count = random.normal(size=(different, width))[row], row.max() + 1
    assert adjusted_rand_score(row, FlowClustering(count).fit_predict(X)) == 1
    model = FlowLabelSpreading().fit(X, np.r_[5, np.full(n - 1, -1)])
    assert (model.transduction_ == 5).all()
    with pytest.raises(ValueError, match=f"more than the {count} different rows"):
        FlowClustering(count + 1).fit(X)


@BOTH
@pytest.mark.parametrize("name", ["dense", "wide", "distances"])
def test_many_copies_stay_with_their_group(model, name):
    (X, truth), (options, form) = blobs(), FORMS[name]
    rows = np.r_[np.arange(200), np.full(60, 150)]
    model = clone(model).set_params(**options).fit(form(X[rows], X[rows]), few(truth[rows]))
    assert adjusted_rand_score(truth[rows], model.predict(form(X[rows], X[rows]))) == 1


@BOTH
@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("name", ["dense", "wide", "distances", "affinities"])
def test_the_scale_does_not_matter(model, name, scale):
    (X, truth), (options, form) = blobs(), FORMS[name]
    model = clone(model).set_params(**options).fit(scale * form(X, X), few(truth))
    assert adjusted_rand_score(truth, model.predict(scale * form(X, X))) == 1


@BOTH
def test_bad_input_is_named(model):
    X, truth = blobs()
    model = clone(model).fit(X, truth)
    for call in model.predict, lambda X: clone(model).fit(X, truth):
        with pytest.raises(ValueError, match="contains NaN"):
            call(np.r_[X[1:], np.full((1, 20), np.nan)])
    with pytest.raises(ValueError, match=r"has 19 features, but .* is expecting 20"):
        model.predict(X[:, 1:])
    graph = kneighbors_graph(X, 5, mode="distance").toarray()
    with pytest.raises(ValueError, match="pass the graph as a sparse matrix"):
        clone(model).set_params(metric="precomputed").fit(graph, truth)
    with pytest.raises(ValueError, match="must be a square matrix"):
        model.set_params(affinity="precomputed").fit(abs(X), truth)
    with pytest.raises(ValueError, match="but not both"):
        model.set_params(metric="precomputed").fit(pairwise_distances(X), truth)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([-1] * 200, "at least one sample needs a class"),
        ([0, 1], "inconsistent numbers of samples"),
        ([0, 1] + [np.nan] * 198, "y contains NaN"),
        (["a", "b"] + [None] * 198, "mark samples without a label by -1"),
        (np.linspace(0, 1, 200), "continuous"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        FlowLabelSpreading().fit(blobs()[0], y)


@BOTH
def test_progress(model, capsys):
    X, truth = blobs()
    clone(model).fit(X, truth)
    assert not capsys.readouterr().err
    clone(model).set_params(progress=True).fit(X, truth)
    assert "Flow: 100%" in capsys.readouterr().err
