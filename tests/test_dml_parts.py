"""Data sets, the sampler, BN-Inception and the metrics."""

import shutil
import tarfile

import numpy as np
import pretrainedmodels
import pytest
import scipy.io
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytorch_metric_learning.distances import CosineSimilarity
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN
from sklearn.cluster import KMeans, kmeans_plusplus
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch._runtime.errors import UserError
from rcf_torch.dml import datasets, metrics, model
from rcf_torch.dml.config import Data, Model
from rcf_torch.dml.images import Images
from rcf_torch.dml.sampler import balanced_batches


def counts(name, root, share=0):
    splits = datasets.load(Data(name, str(root), share))
    return [(len(split.images), len(split.classes)) for split in splits]


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")


def test_cub_and_sop(data, tmp_path):
    unpack(data / "metadata/cub200_2011_metadata.tar.gz", tmp_path)
    unpack(data / "metadata/sop_metadata.tar.gz", tmp_path)
    for root in tmp_path, tmp_path / "CUB_200_2011":
        assert counts("cub", root) == [(5864, 100), (0, 0), (5924, 100)]
    sop = tmp_path / "Stanford_Online_Products"
    assert counts("sop", sop) == [(59551, 11318), (0, 0), (60502, 11316)]
    with pytest.raises(UserError, match=r"image_class_labels\.txt"):
        counts("cub", sop)

    train, validation, test = datasets.load(Data("cub", str(tmp_path), 0.1))
    assert len(validation.classes) == 10
    assert len({*train.classes, *validation.classes, *test.classes}) == 200
    assert max(map(int, validation.classes)) <= 100


def test_cars_in_both_layouts(data, tmp_path):
    expected, annotations = [(8054, 98), (0, 0), (8131, 98)], data / "metadata/cars_annos.mat"
    unpack(data / "metadata/cars_devkit.tar.gz", tmp_path)
    with pytest.raises(UserError, match="cars_test_annos_withlabels"):
        counts("cars", tmp_path)
    table = scipy.io.loadmat(annotations, squeeze_me=True)["annotations"]
    rows = [(f"{i:05}.jpg", row["class"]) for i, row in enumerate(table[table["test"] == 1], 1)]
    labelled = np.array(rows, dtype=[("fname", object), ("class", object)])
    scipy.io.savemat(tmp_path / "cars_test_annos_withlabels.mat", {"annotations": labelled})
    assert counts("cars", tmp_path) == expected
    shutil.copy(annotations, tmp_path)
    assert counts("cars", tmp_path) == expected


def test_class_folders(data, tmp_path):
    unpack(data / "images/caltech101_128px.tar", tmp_path)
    (tmp_path / "caltech101/ant/._image_0001.jpg").write_text("what macOS leaves behind")
    (tmp_path / "caltech101/ant/Thumbs.db").write_text("what Windows leaves behind")
    assert counts("folder", tmp_path / "caltech101") == [(2376, 50), (0, 0), (2246, 49)]


@given(st.integers(0, 99), st.sampled_from([1, 2, 3, 6]))
def test_ranks_share_one_balanced_batch(seed, ranks):
    labels = np.repeat(np.arange(8), [1, 2, 9, 9, 4, 5, 6, 7])
    whole = balanced_batches(labels, 12, 4, seed, range(5, 9))
    parts = [balanced_batches(labels, 12, 4, seed, range(5, 9), r, ranks) for r in range(ranks)]
    assert [[key for part in step for key in part] for step in zip(*parts, strict=True)] == whole
    for batch in whole:
        assert (
            np.unique(labels[[image for image, _ in batch]], return_counts=True)[1].tolist()
            == [4] * 3
        )
    assert whole != balanced_batches(labels, 12, 4, seed, range(9, 13))


@pytest.fixture(scope="module")
def reference():
    network = pretrainedmodels.bninception(pretrained=None).eval()
    for name, value in network.state_dict().items():
        if "_bn." in name and value.is_floating_point():
            value.uniform_(0.5, 1.5) if "var" in name or "weight" in name else value.normal_(0, 0.1)
        elif value.dim() == 4:
            torch.nn.init.kaiming_normal_(value)
    return network


def test_bn_inception_equals_the_reference(reference, tmp_path):
    torch.save(reference.state_dict(), tmp_path / "weights.pth")
    source = {"file": tmp_path / "weights.pth"}
    ours = timm.create_model("bn_inception", pretrained=True, pretrained_cfg_overlay=source).eval()
    assert list(ours.state_dict()) == list(reference.state_dict())

    pixels = np.random.RandomState(0).randint(256, size=(224, 224, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "image.png")
    split = datasets.Split.of([(str(tmp_path / "image.png"), 0)])
    image, _ = Images(split, ours, Data(resize=224))[0]
    bgr = (torch.from_numpy(pixels).flip(2) - torch.tensor([104.0, 117, 128])).permute(2, 0, 1)
    with torch.no_grad():
        expected = reference(bgr[None].contiguous())
        assert_close(ours(image[None]), expected, rtol=0, atol=1e-5 * expected.abs().max())


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
def test_test_images_are_prepared_as_timm_does(crop_mode):
    backbone = timm.create_model("test_resnet", pretrained_cfg_overlay={"crop_mode": crop_mode})
    pixels = np.random.RandomState(0).randint(256, size=(90, 200, 3), dtype=np.uint8)
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(backbone))
    images = Images(datasets.Split.of([(pixels, 0)]), backbone, Data())
    assert_close(images[0][0], theirs(Image.fromarray(pixels)))
    assert images[0, 1][0].shape == images[0][0].shape


def test_a_pretrained_transformer_takes_another_image_size(tmp_path):
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "vit.pth")
    network = model.Embedder(Model("test_vit", weights=str(tmp_path / "vit.pth")), image_size=32)
    split = datasets.Split.of([(np.zeros((50, 50, 3), np.uint8), 0)])
    image, _ = Images(split, network.backbone, Data())[0]
    assert image.shape == (3, 32, 32)
    assert network.eval()(image[None]).shape == (1, 512)


def test_bn_inception_has_the_weight_files_keys(data):
    rows = (data / "bninception/state_dict_keys.tsv").read_text().splitlines()[1:]
    weights = timm.create_model("bn_inception").state_dict()
    ours = [f"{k}\t{','.join(map(str, v.shape))}" for k, v in weights.items() if v.dim()]
    assert ours == rows


def test_bn_inception_reads_older_files(reference, tmp_path):
    older = {
        key.replace("last_linear", "fc"): value[None] if "_bn." in key else value
        for key, value in reference.state_dict().items()
        if value.dim()
    }
    torch.save(older, tmp_path / "older.pth")
    backbone = model.Embedder(Model("bn_inception", weights=str(tmp_path / "older.pth"))).backbone
    assert torch.equal(backbone.conv2_3x3_bn.running_var, reference.conv2_3x3_bn.running_var)


def test_missing_or_wrong_weights_are_errors(reference, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    forged = tmp_path / "bn_inception-52deb4733.pth"
    torch.save(reference.state_dict(), forged)
    with pytest.raises(RuntimeError, match="invalid hash"):
        timm.create_model("bn_inception", True, pretrained_cfg_overlay={"url": forged.as_uri()})
    torch.save({"conv1_7x7_s2.bias": torch.zeros(64)}, forged)
    for path, message in (forged, "Missing key"), (tmp_path / "absent.pth", "no file"):
        with pytest.raises(UserError, match=message):
            model.Embedder(Model("bn_inception", weights=str(path)))


def clustered(classes=20, n=400):
    labels = torch.randint(classes, (n,))
    labels[0] = classes  # alone in its class
    return torch.randn(classes + 1, 16)[labels] + torch.randn(n, 16), labels


@pytest.fixture
def search(monkeypatch):
    monkeypatch.setattr(metrics, "_BLOCK_ENTRIES", 3000)


def test_retrieval_matches_pytorch_metric_learning(search, device):
    x, labels = clustered()
    names = "precision_at_1", "mean_average_precision_at_r"
    oracle = AccuracyCalculator(names, knn_func=CustomKNN(CosineSimilarity()), device=x.device)
    expected, ours = oracle.get_accuracy(x, labels), metrics.measure(x.to(device), labels)
    assert [ours["Recall@1"], ours["MAP@R"]] == pytest.approx([expected[name] for name in names])
    similarity = CosineSimilarity()(x).fill_diagonal_(-2)
    found = (labels[similarity.topk(4).indices] == labels[:, None]).any(1)
    assert ours["Recall@4"] == pytest.approx(found[1:].double().mean().item())
    assert metrics.lone_queries(labels) == 1


def test_k_means_is_lloyds(search):
    x = clustered()[0]
    start = kmeans_plusplus(x.numpy(), 30, random_state=0)[0]
    expected = KMeans(30, init=start, n_init=1, tol=0).fit_predict(x.numpy())
    assert metrics._k_means(x, 30).tolist() == expected.tolist()


def test_perfect_and_collapsed_embeddings(search):
    labels = torch.arange(200) // 10
    perfect = metrics.measure(torch.eye(20)[labels], labels)
    assert perfect == pytest.approx(dict.fromkeys(perfect, 1))
    assert metrics.measure(torch.ones(200, 4), labels)["Recall@1"] < 0.15


def test_smoothing_is_equation_13_on_the_whole_gallery(engine):
    x = clustered()[0].double()
    unit = torch.nn.functional.normalize(x)
    edge_index, weight = rcf.dgsl_rcf(unit, 10)
    graph = unit.new_zeros(400, 400).index_put(tuple(edge_index), weight)
    expected = torch.nn.functional.normalize(unit + 0.5 * graph @ unit)
    assert_close(engine(rcf.smooth_embeddings, x, lam=0.5, rule="stable"), expected)
