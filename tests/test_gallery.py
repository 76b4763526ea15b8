"""Gallery: what it finds, what its results may not depend on, and its file."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_moons
from torch.nn.functional import normalize
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch.diffusion import Diffusion


@pytest.fixture(scope="module")
def digits():
    x, labels = load_digits(return_X_y=True)
    x, labels = torch.from_numpy(x).float(), torch.from_numpy(labels)
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    return x[order[:200]], x[order[200:]], labels[order[:200], None] == labels[order[200:]]


@pytest.fixture(scope="module")
def gallery(digits):
    return rcf.Gallery(digits[1])


def assert_same(first, second):
    assert torch.equal(first[1], second[1])
    assert_close(first[0], second[0], rtol=0, atol=1e-6)


def test_diffusion_solves_its_system_and_its_coordinates_keep_the_cosines(digits):
    edge_index, weight = rcf.knn_graph(digits[1][:600], 10)
    diffusion = Diffusion(edge_index, weight, 600, n_iter=2)
    w = torch.zeros(600, 600).index_put_(tuple(edge_index), diffusion.weight).double()
    assert_close(diffusion.degree, w.sum(1).float())
    s = w / (w.sum(1, keepdim=True) * w.sum(0)).sqrt()
    exact = (0.01 * torch.linalg.inv(torch.eye(600) - 0.99 * s)).float()
    assert torch.linalg.matrix_norm(diffusion.apply(torch.eye(600), 0.99) - exact, 2) < 6e-3
    sketched, exact = diffusion.coordinates(256, 0.99), normalize(exact)
    assert (sketched @ sketched.T - exact @ exact.T).abs().mean() < 0.01


def test_it_beats_cosine_and_the_static_graph_and_keeps_the_best_match(digits, gallery):
    queries, rows, is_relevant = digits
    by_cosine = (normalize(queries) @ normalize(rows).T).topk(140).indices
    static = rcf.Gallery(rows, n_iter=0).search(queries, 140)[1]
    scores, found = gallery.search(queries, 140)
    precision = [is_relevant.gather(1, i).float().mean() for i in (by_cosine, static, found)]
    assert precision[0] + 0.15 < precision[1] < precision[2]
    assert torch.equal(found[:, 0], by_cosine[:, 0])
    assert (scores.diff() <= 0).all()


def test_points_in_the_plane_are_found_along_their_curve():
    points, moon = make_moons(700, noise=0.05, random_state=0)
    _, found = rcf.Gallery(1e-3 * points[100:] + 50).search(1e-3 * points[:100] + 50, top=100)
    assert (moon[100:][found] == moon[:100, None]).mean() > 0.99


def test_a_query_does_not_depend_on_the_others(digits, gallery):
    together = gallery.search(digits[0], 30)
    for query in 0, 17, 199:
        alone = gallery.search(digits[0][query, None], 30)
        assert_same(alone, [part[query, None] for part in together])


@settings(max_examples=25)
@given(st.integers(1, 400), st.sampled_from([1, 3, 20]), st.integers(1, 40), st.integers(0, 99))
def test_the_order_of_the_rows_leaves_no_trace_even_with_ties_and_copies(n, width, top, seed):
    torch.manual_seed(seed)
    rows = torch.randint(-2, 3, (n, width)).float()[torch.randint(n, (n,))]
    queries, order = torch.randn(5, width), torch.randperm(n)
    scores, found = rcf.Gallery(rows).search(queries, top)
    shuffled_scores, shuffled = rcf.Gallery(rows[order]).search(queries, top)
    assert scores.isfinite().all()
    assert torch.equal(scores, shuffled_scores)
    assert torch.equal(normalize(rows[found], dim=2), normalize(rows[order][shuffled], dim=2))
    assert all(len(set(listed)) == min(top, n) for listed in found.tolist())


def test_copies_come_together_and_do_not_crowd_out_the_neighbours(digits, gallery):
    rows = digits[1]
    copied = rcf.Gallery(torch.cat([rows, rows[3].repeat(50, 1)]))
    found = copied.search(rows[3, None], 60)[1][0].tolist()
    assert found[:51] == [3, *range(len(rows), len(rows) + 50)]
    assert found[51:] == gallery.search(rows[3, None], 10)[1][0, 1:].tolist()


def test_adding_rows_equals_having_had_them(digits, gallery):
    queries, rows, _ = digits
    grown = rcf.Gallery(rows[:5])
    grown.search(queries)
    grown.add(rows[5:].numpy())
    with pytest.raises(ValueError, match="must have 64 columns"):
        grown.add(rows[:, :3])
    assert len(grown) == len(rows)
    assert_same(grown.search(queries), gallery.search(queries))


def test_its_vectors_give_faiss_the_same_ranking(digits, gallery):
    faiss = pytest.importorskip("faiss")
    index = faiss.IndexFlatIP(gallery.vectors().shape[1])
    index.add(gallery.vectors())
    theirs, their_rows = index.search(gallery.vectors(digits[0].numpy()), 21)
    scores, found = gallery.search(digits[0].numpy(), 20)
    for query in range(len(found)):
        expected = theirs[query][their_rows[query] != found[query, 0]]
        np.testing.assert_allclose(scores[query, 1:], expected[:19], atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_every_type_on_every_device_and_under_autocast(digits, gallery, dtype, device):
    queries, rows = (x.to(device, dtype).requires_grad_() for x in digits[:2])
    with torch.autocast(torch.device(device).type):
        scores, found = rcf.Gallery(rows).search(queries, 50)
    assert found.device == queries.device
    assert not scores.requires_grad
    assert_close(scores.cpu(), gallery.search(digits[0], 50)[0], atol=0.05, rtol=0)


def test_arrays_of_any_layout_give_arrays(digits, gallery):
    pixels = digits[1].numpy().astype(np.uint8)[::-1]
    pixels.flags.writeable = False
    _, found = rcf.Gallery(pixels).search(np.asfortranarray(digits[0].numpy()))
    assert isinstance(found, np.ndarray)
    assert np.array_equal(len(pixels) - 1 - found, gallery.search(digits[0])[1])


def test_a_sketched_gallery_and_the_approximate_search_find_the_groups(capsys):
    pytest.importorskip("faiss")
    group = torch.arange(6000) % 20
    rows = torch.randn(20, 32)[group] + torch.randn(6000, 32)
    large = rcf.Gallery(rows[100:], method="faiss-approximate", dimensions=64, progress=True)
    found = large.search(rows[:100], 250)[1]
    assert (group[100:][found] == group[:100, None]).float().mean() > 0.9
    assert "Gallery: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (torch.tensor([[1.0, 2], [3, torch.nan]]), {}, r"embeddings\[1, 1\] is nan"),
        (torch.empty(0, 4), {}, "at least one row"),
        (torch.ones(4), {}, r"shape \(n, d\)"),
        (scipy.sparse.eye_array(4), {}, "dense array of numbers"),
        (torch.eye(4), {"k": 0}, "k must"),
        (torch.eye(4), {"alpha": 1}, "alpha must"),
        (torch.eye(4), {"leak": 0}, "leak must"),
        (torch.eye(4), {"dimensions": 10**6}, "dimensions must"),
        (torch.eye(4), {"metric": "l1"}, "metric must"),
        (torch.eye(4), {"method": "annoy"}, "method must"),
    ],
)
def test_bad_rows_and_options_are_named(rows, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rcf.Gallery(rows, **options)


def test_bad_queries_are_named(gallery):
    with pytest.raises(ValueError, match=r"queries must have 64 columns.* not 63"):
        gallery.search(torch.ones(2, 63))
    with pytest.raises(ValueError, match=r"queries\[0, 0\] is inf"):
        gallery.search(torch.full((1, 64), torch.inf))
    with pytest.raises(ValueError, match="top must"):
        gallery.search(torch.ones(2, 64), top=0)
    assert gallery.search(torch.empty(0, 64))[1].shape == (0, 10)


def test_a_saved_gallery_searches_and_grows_as_before(digits, tmp_path, device):
    queries, rows, _ = digits
    saved = rcf.Gallery(rows[:400].to(device), np.int64(7), alpha=np.float32(0.9))
    saved.save(tmp_path / "digits.gallery")
    loaded = rcf.Gallery.load(str(tmp_path / "digits.gallery"), device)
    assert [path.name for path in tmp_path.iterdir()] == ["digits.gallery"]
    assert_same(loaded.search(queries), saved.search(queries))
    saved.add(rows[400:500])
    loaded.add(rows[400:500])
    assert_close(loaded.search(queries)[0], saved.search(queries)[0])


def test_a_failed_save_leaves_the_old_file(gallery, tmp_path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    gallery.save(tmp_path / "g")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        gallery.save(tmp_path / "g")
    assert len(rcf.Gallery.load(tmp_path / "g")) == len(gallery)
    assert len(list(tmp_path.iterdir())) == 1


def test_other_files_are_refused_with_the_cause(gallery, tmp_path):
    path = tmp_path / "g.npz"
    gallery.save(path)
    whole = path.read_bytes()
    with np.load(path) as file:
        arrays = dict(file)
    later = json.dumps(json.loads(str(arrays["header"])) | {"format": 2})
    for change, message in [
        ({"header": later}, "format 2.* upgrade"),
        ({"rows": np.array([print])}, "allow_pickle"),
        ({"node_of": arrays["node_of"] + 1}, "do not agree"),
        ({"coordinates": arrays["coordinates"][1:]}, "coordinates"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=message):
            rcf.Gallery.load(path)
    for damaged in whole[:-100], whole[:5000] + b"damage" + whole[5006:], b"":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"cannot read .* as a gallery"):
            rcf.Gallery.load(path)


def test_a_gallery_of_format_1_gives_the_results_that_it_gave_when_saved():
    helix = rcf.Gallery.load(Path(__file__).parent / "released/gallery-format-1.npz")
    scores, found = helix.search(torch.tensor([[0.4, 0.9, 0.2]]), top=5)
    assert found.tolist() == [[5, 24, 4, 6, 3]]
    assert_close(scores, torch.tensor([[1.0, 1.0, 0.99755, 0.98856, 0.98607]]))
