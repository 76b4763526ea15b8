"""Semi-supervised classification on the flowed graph."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from rcf_torch.diffusion import MOST_ALPHA
from rcf_torch.manifold import spreading
from rcf_torch.manifold.diffusing import DiffusingEstimator, SampleMetric
from rcf_torch.manifold.estimators import Affinity

UNLABELLED = -1


class FlowLabelSpreading(ClassifierMixin, DiffusingEstimator):
    """Spread a few labels to all samples, along the neighbour graph after the coherence flow.

    Walks start at the labelled samples, and a sample takes the class whose walks end at it most
    often. A class's walks weigh the root of its number of labels in all. Given labels are kept;
    `label_doubt` says which of them look wrong.

    Args:
        n_neighbors: As in `knn_graph`; fewer where there are no more rows.
        alpha: A walk lasts about ``1 / (1 - alpha)`` steps. ``"auto"`` makes that five times the
            samples for each label, and at most 200.
        n_iter: The flow's steps. 0 leaves the graph static.
        leak: That of `coherence`.
        sharpness: Divides the bandwidth of the Gaussian weights.
        affinity: With ``"precomputed"``, X is an ``(n, n)`` graph of similarities, such as scanpy's
            connectivities, and `predict` takes ``(m, n)`` similarities to the fitted samples.
        metric: ``"cosine"`` is that of the centred rows. ``"auto"`` is ``"euclidean"`` up to 8
            columns, and then ``"cosine"``. With ``"precomputed"``, X holds distances, in the same
            shapes; in a sparse matrix, only the stored ones count.
        random_state: Seeds the flow's sketch, which large graphs use.
        progress: Whether to show bars on standard error. By default, from 20,000 samples.

    Fitting sets ``classes_``, ``transduction_`` (n,), ``label_distributions_`` (n, classes) and
    ``alpha_``. Equal rows get equal results, and the order of the rows does not matter. A component
    without a label follows the nearest row outside it. A precomputed graph does not say which that
    is, so there it keeps the label -1, with a warning.

    >>> from sklearn.datasets import make_blobs
    >>> X, truth = make_blobs(300, random_state=2)
    >>> y = np.where(np.arange(300) < 12, truth, -1)
    >>> FlowLabelSpreading().fit(X, y).score(X, truth) > 0.9
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = DiffusingEstimator._parameter_constraints | {
        "alpha": [Interval(Real, 0, MOST_ALPHA, closed="right"), StrOptions({"auto"})]
    }

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        alpha: float | Literal["auto"] = "auto",
        n_iter: int = 2,
        leak: float = 0.03,
        sharpness: float = 2.0,
        affinity: Affinity = "nearest_neighbors",
        metric: SampleMetric = "auto",
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.n_neighbors, self.alpha, self.n_iter, self.leak = n_neighbors, alpha, n_iter, leak
        self.sharpness, self.affinity, self.metric = sharpness, affinity, metric
        self.random_state, self.progress = random_state, progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn's checks give a linear kernel, which does not say who is near whom.
        tags.classifier_tags.poor_score = self.affinity == "precomputed"
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """`y` is -1 for the samples without a label."""
        self._validate_params()
        y = validate_data(self, y=y)
        X = self._checked(X, reset=True)
        check_consistent_length(X, y)
        is_labelled = _which_are_labelled(y)
        classes, class_of = np.unique(y[is_labelled], return_inverse=True)

        graph = self._graph_of(X)
        diffusion = self._diffusion_on(graph)
        pairs = np.stack([class_of, graph.node_of[is_labelled]])
        (class_of, node), label_of, copies = np.unique(pairs, False, True, True, axis=1)
        labels = spreading.Labels(node, class_of, copies)
        alpha = _alpha_for(len(node) / diffusion.n) if self.alpha == "auto" else self.alpha
        with self._bar("Spreading", len(y)):
            self._shares = spreading.distributions(diffusion, labels, alpha, graph.points)

        self._graph, self._diffusion, self._labels = graph, diffusion, labels
        self._is_labelled, self._label_of = is_labelled, label_of.ravel()
        self.classes_, self.alpha_ = classes, alpha
        self.label_distributions_ = _even_where_unknown(self._shares[graph.node_of])
        self.transduction_ = self._likeliest(self._shares[graph.node_of])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each sample, or -1 where a precomputed graph leads to no label."""
        return self._likeliest(self._shares_of(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the distributions of each sample's nearest fitted ones."""
        return _even_where_unknown(self._shares_of(X))

    def label_doubt(self) -> np.ndarray:
        """For each fitted sample, how far the other labels contradict its own, from 0 to 1.

        It is NaN without a label, and where no other label reaches the sample. So
        ``np.argsort(-doubt)`` lists the most doubtful first.
        """
        check_is_fitted(self, "transduction_")
        doubt = np.full(len(self._is_labelled), np.nan)
        with self._bar("Doubt", len(doubt)):
            of_labels = spreading.doubts(self._diffusion, self._labels, self.alpha_)
        doubt[self._is_labelled] = of_labels[self._label_of]
        return doubt

    def _shares_of(self, X: Any) -> np.ndarray:
        return normalize(self._links(X), "l1") @ self._shares

    def _likeliest(self, shares: np.ndarray) -> np.ndarray:
        if (is_known := shares.any(1)).all():
            return self.classes_[shares.argmax(1)]
        warnings.warn(
            f"{(~is_known).sum()} samples have no path to a label in the precomputed graph, and "
            "get the label -1. Label one sample in each component, or add edges",
            stacklevel=3,
        )
        return np.append(self.classes_, UNLABELLED)[np.where(is_known, shares.argmax(1), -1)]


def _which_are_labelled(y: np.ndarray) -> np.ndarray:
    if y.dtype == object and any(label is None for label in y):
        raise ValueError("y contains None: mark samples without a label by -1")
    # NumPy turns the -1 in a list of strings into "-1".
    is_labelled = (y != UNLABELLED) & (y != str(UNLABELLED))
    if not is_labelled.any():
        raise ValueError("y is -1 everywhere, but at least one sample needs a class")
    # With all rows, as few labels of many classes would be taken for a regression target.
    check_classification_targets(np.where(is_labelled, y, y[is_labelled][0]))
    if (y[is_labelled] == 1).all() and 0.5 <= is_labelled.mean() < 1:
        warnings.warn(
            "y holds only -1 and 1, and is at least half 1, so it is read as two classes. To leave "
            "samples unlabelled, give the class another number",
            stacklevel=3,
        )
        return np.ones_like(is_labelled)
    return is_labelled


def _alpha_for(labelled_share: float) -> float:
    """Walks need be no longer than the way to the next few labels."""
    return 1 - float(np.clip(labelled_share / 5, 0.005, 0.2))


def _even_where_unknown(shares: np.ndarray) -> np.ndarray:
    return normalize(shares + ~shares.any(1, keepdims=True), "l1")
