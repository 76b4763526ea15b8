import copy
import gc
import io
import math
import pickle

import graphs
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import normalize
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch.dml import metrics


def small(**options):
    return rcf.FlowLoss(**{"k": 5, "memory_size": 96, "refresh_every": 3} | options)


def fed(loss, batches=5, **like):
    for _ in range(batches):
        loss(torch.randn(32, 12, **like))
    return loss


def with_gradient(loss, x, *more):
    x = x.detach().requires_grad_()
    value = loss(x, *more)
    return value, torch.autograd.grad(value, x)[0]


def two_sheets(n):
    """Wide classes side by side, whose sides are farther apart than the classes are."""
    labels = torch.arange(n) % 2
    return torch.cat([torch.randn(n, 5), 2.0 * labels[:, None] - 1], 1), labels


@pytest.mark.parametrize("n_iter", [0, 3])
def test_the_teacher_is_the_diffusion_along_the_flowed_graph(device, n_iter):
    x, loss = torch.randn(60, 12, dtype=torch.float64, device=device), small(n_iter=n_iter)
    loss(x)
    edge_index, weight = rcf.knn_graph(normalize(normalize(x) - normalize(x).mean(0)), 5)
    flowed = rcf.resistance_flow(edge_index, weight, rule="coherence", n_iter=n_iter)
    matrix = x.new_zeros(60, 60).index_put(tuple(edge_index), flowed)
    root = matrix.sum(1).sqrt()
    diffusion = (torch.eye(60).to(x) - loss.alpha * matrix / root / root[:, None]).inverse()
    assert_close(loss.state_dict()["coordinates"], normalize(diffusion))


def test_the_gradient_is_that_of_a_cross_entropy_with_fixed_targets(device):
    loss, x = fed(small(), device=device).eval(), torch.randn(20, 12, device=device)
    target = loss.memory.overlaps(normalize(x)).fill_diagonal_(0)

    def by_definition(x):
        scores = (normalize(x) @ normalize(x).T / loss.temperature).exp()
        shares = scores / (scores.sum(1) - scores.diagonal())[:, None]
        return -(target / target.sum(1, keepdim=True).clamp(min=1) * shares.log()).sum() / len(x)

    assert_close(with_gradient(loss, x), with_gradient(by_definition, x), atol=1e-4, rtol=1e-4)


def test_training_gathers_large_classes():
    (x, _), (unseen, labels) = two_sheets(4000), two_sheets(400)
    head, loss = nn.Linear(6, 6, bias=False), rcf.FlowLoss(memory_size=512)
    nn.init.eye_(head.weight)
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for _ in range(100):
        optimizer.zero_grad()
        loss(head(x[torch.randperm(len(x))[:64]])).backward()
        optimizer.step()
    before, after = (
        metrics.measure(y, labels, clustering=False)["MAP@R"]
        for y in (unseen, head(unseen).detach())
    )
    assert before < 0.7
    assert after > 0.9


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(6, 50))
def test_the_memory_holds_the_latest_finite_rows(sizes, memory_size):
    loss, sound, kept = small(memory_size=memory_size), torch.empty(0, 4), torch.empty(0, 4)
    for size in sizes:
        x, is_spoilt = torch.randn(size, 4), torch.rand(size) < 0.1
        value = loss(x.masked_fill(is_spoilt[:, None], math.nan))
        assert value.isnan() == is_spoilt.any()
        sound = torch.cat([normalize(x[~is_spoilt]), sound])
        centred = normalize(sound[: (~is_spoilt).sum()] - sound.mean(0))
        kept = torch.cat([centred[centred.any(1)], kept])[:memory_size]
    rows = loss.state_dict()["rows"]
    assert_close(rows[: len(kept)], kept)
    assert not rows[len(kept) :].any()


def test_the_teacher_is_renewed_as_the_memory_doubles_and_then_on_schedule():
    loss, renewed = small(memory_size=50, refresh_every=10), []
    for call in range(1, 30):
        loss(torch.randn(8, 4))
        renewed += [call] * (loss.memory.age == 0)
    assert renewed == [1, 2, 4, 7, 17, 27]


@pytest.mark.parametrize("batches_before", [0, 5])
@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
def test_non_finite_rows_spoil_only_their_own_call(device, value, batches_before):
    loss = fed(small(refresh_every=1), batches_before, device=device)
    x = torch.randn(32, 12, device=device)
    for spoilt in torch.full_like(x, value), x.index_fill(0, torch.tensor(3).to(device), value):
        assert not any(part.isfinite().all() for part in with_gradient(loss, spoilt))
        assert all(part.isfinite().all() for part in loss.state_dict().values())
    after, gradient = with_gradient(loss, x)
    assert after > 0
    assert gradient.isfinite().all()


@pytest.mark.parametrize("name", graphs.AWKWARD_BATCHES)
def test_awkward_batches_stay_finite(device, name):
    loss, x = small(), graphs.AWKWARD_BATCHES[name]().to(device)
    for batch in x, x, torch.randn(30, 8, device=device), x:
        assert all(part.isfinite().all() for part in with_gradient(loss, batch))


@pytest.mark.parametrize("n", [1, 2])
def test_a_batch_without_a_choice_of_pairs_costs_nothing(n):
    value, gradient = with_gradient(fed(small()), torch.randn(n, 12))
    assert value == 0
    assert not gradient.any()


def test_copies_are_partners_and_a_row_without_any_is_left_alone():
    loss, x = small(), normalize(torch.randn(8, 12))
    loss(x.repeat(12, 1))
    assert_close(loss.memory.overlaps(x), torch.eye(8))
    assert loss.eval()(x) < 1e-5


def test_old_rows_stay_comparable_when_the_shared_direction_drifts():
    loss, labels = rcf.FlowLoss(), torch.arange(256) % 4
    for direction in torch.eye(16)[4:7]:
        x = torch.eye(16)[labels] + 0.1 * torch.randn(256, 16) + 5 * direction
        loss(x)
    overlaps, is_same = loss.memory.overlaps(normalize(x)), labels == labels[:, None]
    assert overlaps[is_same].mean() > 0.3
    assert overlaps[~is_same].max() < 0.01


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_neither_the_order_nor_the_scale_of_the_rows_matters(scale):
    x = torch.randn(40, 12)
    assert_close(small()(scale * x[torch.randperm(40)]), small()(x))


@pytest.mark.parametrize("batches_before", [0, 5])
def test_evaluation_leaves_the_memory_alone(batches_before):
    loss, x = fed(small(), batches_before), torch.randn(32, 12)
    before = copy.deepcopy(loss.state_dict())
    with torch.no_grad():
        unlearnt = loss(x)
    with torch.inference_mode():
        assert loss(x) == unlearnt > 0
    assert loss.eval()(x) == unlearnt
    assert_close(loss.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("batches_before", [0, 1, 5])
def test_a_restored_loss_goes_on_as_the_original(device, batches_before):
    original, file = fed(small(), batches_before, device=device), io.BytesIO()
    torch.save(nn.Sequential(original).state_dict(), file)
    twins = [
        small(),
        fed(small(), 2),
        copy.deepcopy(original),
        pickle.loads(pickle.dumps(original)),
    ]
    for twin in twins[:2]:
        nn.Sequential(twin).load_state_dict(torch.load(io.BytesIO(file.getvalue()), "cpu"))
    for x in torch.randn(5, 32, 12, device=device):
        assert_close([twin(x) for twin in twins], [original(x)] * 4)
    assert_close(twins[-1].state_dict(), original.state_dict())


def test_a_state_without_its_memory_is_refused():
    state = fed(small()).state_dict()
    del state["points"]
    with pytest.raises(RuntimeError, match=r'Missing key.*"points"'):
        small().load_state_dict(state)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_autocast_and_half_precision_change_nothing(device, dtype):
    plain, cast = small(), small().to(dtype)
    for x in torch.randn(5, 32, 12, device=device).to(dtype):
        with torch.autocast(device, torch.bfloat16):
            value = cast(x.requires_grad_())
        expected, gradient = with_gradient(plain, x.float())
        assert_close((value, *torch.autograd.grad(value, x)), (expected, gradient.to(dtype)))


def test_no_call_reads_a_value():
    """Tensors on the meta device have none, so any read or any shape that depends on one raises."""
    loss = small(n_iter=1, memory_size=16, refresh_every=2)
    for _ in range(5):
        _, gradient = with_gradient(loss, torch.randn(8, 4, device="meta"))
    assert gradient.shape == (8, 4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_no_call_waits_on_the_gpu():
    loss, batches = rcf.FlowLoss(refresh_every=2), torch.randn(12, 256, 32, device="cuda")
    loss(batches[0])  # The first use of a GPU checks its kernels.
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradients = [with_gradient(loss, x)[1] for x in batches[1:]]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(gradients).isfinite().all()


def test_it_runs_inside_compiled_code():
    plain, compiled = small(), torch.compile(small(), backend="aot_eager")
    for x in torch.randn(5, 32, 12):
        assert_close(with_gradient(compiled, x), with_gradient(plain, x))


def test_it_joins_pytorch_metric_learning():
    losses = pytest.importorskip("pytorch_metric_learning.losses")
    x, labels, pairs = torch.randn(12, 4), torch.arange(12) % 3, losses.NPairsLoss()
    both = losses.MultipleLosses([pairs, small()])
    assert_close(both(x, labels), pairs(x, labels) + small()(x))
    assert_close(small()(x, labels, (labels,) * 3, x, labels), small()(x))


def test_reference_rows_are_compared_with_and_not_remembered():
    loss, x, others = small(), torch.randn(20, 12), torch.randn(9, 12, requires_grad=True)
    loss(x, ref_emb=others).backward()
    assert others.grad.any(1).all()
    assert len(loss.state_dict()["rows"]) == len(x)


def test_bad_embeddings_are_refused_and_leave_the_memory_alone():
    loss = fed(small())
    before = copy.deepcopy(loss.state_dict())
    for error, message, arguments in (
        (ValueError, "must have 12 columns.*forget", [torch.randn(5, 7)]),
        (ValueError, "ref_emb must have 12", [torch.randn(5, 12), None, None, torch.randn(5, 7)]),
        (ValueError, "at least one column", [torch.randn(5, 0)]),
        (ValueError, r"shape \(n, d\)", [torch.randn(12)]),
        (TypeError, "floating tensor", [torch.ones(5, 12, dtype=torch.int64)]),
    ):
        with pytest.raises(error, match=message):
            loss(*arguments)
    assert_close(loss.state_dict(), before)
    loss.forget()
    x = torch.randn(20, 7)
    assert loss(x) == small()(x)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k", 0),
        ("n_iter", -1),
        ("leak", 0),
        ("alpha", 1),
        ("temperature", 0),
        ("memory_size", 3),
        ("refresh_every", 0),
    ],
)
def test_bad_options_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        rcf.FlowLoss(**{name: value})


def test_data_parallel_is_refused():
    with pytest.raises(RuntimeError, match="DataParallel discards"):
        small()._replicate_for_data_parallel()


def train(rank=0, ranks=1):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 5), small(across_ranks=True)).double()
    parallel = nn.parallel.DistributedDataParallel(model) if ranks > 1 else model
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for x in torch.randn(7, 24, 6, dtype=torch.float64):
        optimizer.zero_grad()
        parallel(x.chunk(ranks)[rank]).backward()
        optimizer.step()
    return model.state_dict()


def train_one_rank(rank, folder):
    """Whatever still holds the group at the end keeps its threads, which can abort the exit."""
    torch.save(train(), folder / f"alone{rank}")  # First, as its lazy imports would hold the group.
    store = torch.distributed.FileStore(str(folder / "store"), 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    torch.save(train(rank, 2), folder / str(rank))
    gc.collect()
    torch.distributed.destroy_process_group()


def test_two_ranks_learn_and_remember_as_one(tmp_path):
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), nprocs=2)
    for rank in "01":
        assert_close(torch.load(tmp_path / rank), torch.load(tmp_path / f"alone{rank}"))
