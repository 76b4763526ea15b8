import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import graphs
import pytest
import torch
from test_gradients import assert_same_with_gradient
from torch import nn
from torch.testing import assert_close

import rcf_torch as rcf


@pytest.fixture
def layer(engine):
    return rcf.GeometricFlowLayer(k=5, n_iter=2, lam=0.5, backend=engine.backend)


@pytest.fixture
def loss(engine):
    return rcf.CurvatureLoss(k=5, backend=engine.backend)


@pytest.fixture
def x(engine):
    return torch.randn(14, 4, dtype=torch.float64, device=engine.device, requires_grad=True)


@pytest.mark.parametrize("n_iter", [0, 3])
@pytest.mark.parametrize("n", [2, 31, 130, 520])
def test_the_layer_is_equation_13(engine, n, n_iter):
    x = torch.randn(n, 6, dtype=torch.float64)
    x[n // 2 :] += 50
    x = x.to(engine.device).requires_grad_()

    def by_definition(x):
        edge_index, weight = rcf.dgsl_rcf(x, 5, n_iter=n_iter, eta=0.8)
        graph = 0.1 * x.new_zeros(n, n).index_put(tuple(edge_index), weight)
        return (x + graph @ x) / (1 + graph.sum(1, keepdim=True))

    layer = rcf.GeometricFlowLayer(k=5, n_iter=n_iter, backend=engine.backend)
    assert_same_with_gradient(layer, by_definition, x)


def test_losses_are_those_of_the_dgsl_graph(layer, loss, x):
    assert_same_with_gradient(loss, lambda x: rcf.curvature_loss(*rcf.dgsl_rcf(x, 5)), x)

    def hidden(x):
        layer(x)
        return layer.curvature_loss(target=0.1)

    def direct(x):
        return rcf.curvature_loss(*rcf.dgsl_rcf(x, 5, n_iter=2, eta=0.8), target=0.1)

    assert_same_with_gradient(hidden, direct, x)


def test_derivatives(layer, loss, x):
    def run(x):
        return layer(x) * (1 + layer.curvature_loss()) + loss(x)

    assert torch.autograd.gradcheck(run, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, x, fast_mode=True)


def test_func_transforms(layer, loss, x):
    def score(x):
        return layer(x).square().sum() + loss(x)

    batch = torch.stack([x, x.cos()]).detach()
    expected = torch.stack([torch.autograd.functional.jacobian(score, part) for part in batch])
    assert_close(torch.vmap(torch.func.grad(score))(batch), expected)


def test_it_is_the_identity_in_eval_unless_asked(layer, x):
    mixed = layer(x)
    assert layer.eval()(x) is x
    with pytest.raises(RuntimeError, match="no graph"):
        layer.curvature_loss()
    layer.mix_in_eval = True
    with torch.no_grad():
        assert_close(layer(x), mixed)


LAYOUTS = {
    "images": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "tokens": lambda x: x.flatten(2),
    "transposed tokens": lambda x: x.flatten(2).mT,
    "batch not first": lambda x: x.transpose(0, 2).contiguous().transpose(0, 2),
    "column-major": lambda x: x.flatten(1).T.contiguous().T,
    "strided": lambda x: x[:, ::2],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", LAYOUTS)
def test_type_and_layout_are_kept(engine, layer, name, dtype):
    x = LAYOUTS[name](torch.randn(12, 4, 3, 5, dtype=dtype, device=engine.device))
    expected = layer(x.float().flatten(1).contiguous()).view(x.shape).to(dtype)
    with torch.autocast(engine.device, torch.bfloat16):
        mixed = layer(x.requires_grad_())
        mixed.relu_().sum().backward()
    assert_close(mixed, expected.relu())
    assert mixed.stride() == torch.empty_like(x).stride()


@pytest.mark.parametrize("name", graphs.AWKWARD_BATCHES)
def test_awkward_batches_stay_finite(engine, layer, loss, name):
    x = graphs.AWKWARD_BATCHES[name]().to(engine.device).requires_grad_()
    total = (layer(x) * torch.randn_like(x)).sum() + layer.curvature_loss() + loss(x)
    total.backward()
    assert total.isfinite()
    assert x.grad.isfinite().all()


def test_an_offset_changes_no_neighbour(engine, layer):
    x = (torch.randn(40, 64, device=engine.device) + 1e4) - 1e4
    layer(x)
    expected = layer.graph
    layer(x + 1e4)
    assert_close(layer.graph, expected)


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
def test_non_finite_activations_pass_through(layer, loss, x, value):
    x.data[3, 1] = value
    mixed, penalty = layer(x), loss(x)
    (mixed.sum() + penalty).backward()
    assert not mixed.isfinite().all()
    assert not penalty.isfinite()
    assert not x.grad.isfinite().all()


class Network(nn.Module):
    def __init__(self, backend):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 4))
        self.loss = rcf.CurvatureLoss(k=3, backend=backend)
        rcf.insert_flow_layer(self, after="body.1", k=4, n_iter=1, backend=backend)

    def forward(self, x):
        return (y := self.body(x)) * (1 + self.loss(y))


@pytest.fixture
def network(engine):
    return Network(engine.backend).to(engine.device, torch.float64)


def images(engine, n=10):
    return torch.randn(n, 2, 3, 3, dtype=torch.float64, device=engine.device)


def test_compile_and_export(engine, network):
    torch.compiler.reset()
    backend = "inductor" if engine.backend == "native" else "aot_eager"
    compiled = torch.compile(network, fullgraph=True, backend=backend, dynamic=True)
    for n in (10, 13):
        assert_same_with_gradient(compiled, network, images(engine, n))
    assert_same_with_gradient(compiled.eval(), network, images(engine))
    exported = torch.export.export(network.train(), (images(engine),)).module()
    assert_same_with_gradient(exported, network, images(engine))


def test_copies_work_after_a_forward_pass(engine, network):
    x = images(engine)
    expected = network(x)
    for twin in copy.deepcopy(network), pickle.loads(pickle.dumps(network)):
        assert_close(twin(x), expected)
        assert rcf.flow_layers(twin)["body.1"].curvature_loss().requires_grad
        assert not torch.allclose(twin.eval()(x), expected)
    assert_close(network(x), expected)


def test_insertion_changes_only_training():
    plain = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4)), nn.Linear(4, 2))
    model, x = rcf.insert_flow_layer(copy.deepcopy(plain), after="1"), torch.randn(9, 4)
    assert list(model.state_dict()) == list(plain.state_dict())
    model[1].eval()
    assert_close(model(x), plain[2](rcf.GeometricFlowLayer()(plain[:2](x))))
    with torch.no_grad():
        assert torch.equal(model[1](x), plain[1](x))
    assert torch.equal(model.eval()(x), plain(x))


def test_insertion_after_a_module_that_returns_a_tuple():
    model, x = nn.GRU(3, 4, batch_first=True), torch.randn(9, 5, 3)
    output, state = model(x)
    assert_close(rcf.insert_flow_layer(model, "")(x), (rcf.GeometricFlowLayer()(output), state))


def test_insertion_errors():
    model = nn.ModuleDict({"layer3": nn.ReLU(), "blocks": nn.ModuleList([nn.ReLU()])})
    rcf.insert_flow_layer(model, "layer3")
    for name, message in (
        ("layer_3", "has layer3"),
        ("blocks", "never called"),
        ("layer3", "already"),
    ):
        with pytest.raises(ValueError, match=message):
            rcf.insert_flow_layer(model, name)


def test_the_loss_joins_pytorch_metric_learning():
    losses = pytest.importorskip("pytorch_metric_learning.losses")
    x, labels, parts = (
        torch.randn(12, 4),
        torch.arange(12) % 3,
        [losses.NPairsLoss(), rcf.CurvatureLoss()],
    )
    assert_close(losses.MultipleLosses(parts)(x, labels), sum(part(x, labels) for part in parts))


class Flowed(torch.utils.data.Dataset):
    def __init__(self):
        self.weights = [graphs.random_matrix(n) for n in (30, 600)]

    def __len__(self):
        return len(self.weights)

    def __getitem__(self, index):
        return rcf.resistance_flow(self.weights[index])


@pytest.mark.parametrize("start", ["fork", "spawn", "threads"])
def test_workers_and_threads_get_the_same_values(start):
    flowed = Flowed()
    expected = [flowed[0], flowed[1]]
    if start == "threads":
        with ThreadPoolExecutor(2) as pool:
            assert_close(list(pool.map(flowed.__getitem__, [0, 1, 1] * 3))[-3:-1], expected)
    else:
        options = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120}
        assert_close(list(torch.utils.data.DataLoader(flowed, None, **options)), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("n", [40, 200])
def test_cuda_graph_capture(n):
    """Capture fails on any wait for the GPU."""
    layer, loss = rcf.GeometricFlowLayer(), rcf.CurvatureLoss()
    x = torch.randn(n, 64, device="cuda", requires_grad=True)

    def step():
        return torch.autograd.grad(layer(x).square().sum() + loss(x), x)[0]

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        captured = step()
    x.data.normal_()
    graph.replay()
    assert_close(captured, step())
