"""Long runs, threads, forks and hostile input."""

import contextlib
import gc
import math
import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import graphs
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch.engines.points import knn_edges

SHAPES = {
    "star": lambda n: graphs.star(n - 1),
    "tree": graphs.tree,
    "hubs": lambda n: torch.cat([graphs.tree(n), graphs.star(n - 1)[:, ::3] % n], 1),
}


@contextlib.contextmanager
def unless_refused(*messages):
    """The block may end in a ValueError that starts with one of these patterns, and in no other."""
    try:
        yield
    except ValueError as error:
        if not any(re.match(message, str(error)) for message in messages):
            raise


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("eta", [0.2, 1, 50])
def test_200_steps_end_in_sound_weights_or_an_error(native, shape, n, eta):
    with unless_refused("the weights leave the range"):
        flowed = native(rcf.resistance_flow, SHAPES[shape](n), n_iter=200, eta=eta)
        assert flowed.isfinite().all()
        assert (flowed > 0).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_200_steps_of_ricci_flow(shape):
    flowed = rcf.ricci_flow(SHAPES[shape](100), max_iter=200, tol=0)
    assert (flowed.length > 0).all()
    assert flowed.length.isfinite().all() & flowed.curvature.isfinite().all()


def test_10_000_training_steps_keep_no_memory():
    model = rcf.insert_flow_layer(torch.nn.Sequential(torch.nn.Linear(8, 8)), after="0", k=3)
    x, (edge_index, weight) = torch.randn(12, 8), graphs.random_graph(300, 1)
    weight.requires_grad_()

    def held_after(steps):
        for step in range(steps):
            model(x).sum().backward()
            if step % 20 == 0:
                rcf.curvature_loss(edge_index, rcf.resistance_flow(edge_index, weight)).backward()
        gc.collect()
        return psutil.Process().memory_info().rss, len(gc.get_objects())

    bytes_before, objects_before = held_after(500)
    bytes_after, objects_after = held_after(10**4)
    assert bytes_after - bytes_before < 3e6
    assert objects_after - objects_before < 100


def every_engine(x):
    edge_index, weight = rcf.knn_graph(x, 5)
    dense = rcf.effective_resistance(graphs.matrix(edge_index, weight))
    return dense[0], rcf.resistance_flow(edge_index, weight), rcf.lly_curvature(edge_index, weight)


def test_threads_do_not_disturb_each_other():
    clouds = [torch.randn(n, 12) for n in (40, 600, 700, 300) * 2]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(every_engine, clouds)), list(map(every_engine, clouds)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_teams_of_many_sizes_start_no_new_threads(set_threads):
    weight = torch.ones(600, 600)
    set_threads(8)
    rcf.effective_resistance(weight)
    before = set(os.listdir("/proc/self/task"))
    rcf.effective_resistance(weight)
    assert set(os.listdir("/proc/self/task")) <= before


def agrees(x, expected):
    # As in a DataLoader: no OpenMP team survives a fork, nor does torch's.
    torch.set_num_threads(1)
    assert_close(every_engine(x), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    x = torch.randn(700, 12)
    child = multiprocessing.get_context("fork").Process(target=agrees, args=(x, every_engine(x)))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


ODD = st.sampled_from([0, 1, 1, 2, -1, 1e-45, 1e-300, 1e38, 1e300, math.inf, math.nan])
IDS = st.sampled_from([0, 1, 2, 3, 4, 300, -1, 2**31, 2**62])
TYPES = st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64])
EDGE_LIST_REFUSALS = (
    r"edge_index\[.*\] is .*, but node ids run from 0",
    r"(the sparse engine holds )?at most [\d,]+ nodes",
    r"edge_weight\[\d\] is .*, but weights must be (finite and not negative|at most)",
    r"edge_length\[\d\] is .*, but lengths must be positive and finite",
    r"graphs are undirected, but the pair",
    r"only weights below .* join some parts of this graph",
    r"a result is .*, which torch.\w+ cannot hold",
    r"the weights leave the range",
)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(IDS | st.integers(0, 5), st.integers(0, 5), ODD | st.floats(0.1, 9)), max_size=6
    ),
    TYPES,
    st.sampled_from([None, None, 0, 6, 400, 2**40]),
)
def test_odd_edge_lists_give_a_result_or_a_refusal(rows, dtype, n):
    edge_index = graphs.edges(row[:2] for row in rows)  # Not contiguous.
    values = torch.tensor([row[2] for row in rows], dtype=torch.float64).to(dtype).requires_grad_()
    calls = (
        lambda: rcf.effective_resistance(edge_index, values, num_nodes=n, pairs=edge_index.flip(1)),
        lambda: rcf.resistance_curvature(edge_index, values, num_nodes=n).edge,
        lambda: rcf.resistance_flow(edge_index, values, num_nodes=n, n_iter=2),
        lambda: rcf.curvature_loss(edge_index, values, num_nodes=n),
        lambda: rcf.lly_curvature(edge_index, values),
        lambda: rcf.lly_curvature(edge_index, edge_weight=values),
        lambda: rcf.ricci_flow(edge_index, values, max_iter=2).length,
        lambda: rcf.ricci.distances(edge_index, values, edge_index, num_nodes=n),
    )
    for number, call in enumerate(calls):
        with unless_refused(*EDGE_LIST_REFUSALS):
            result = call()
            assert not result.isnan().any() or values.isnan().any(), number
            if result.requires_grad:
                result.sum().backward()


@settings(max_examples=300)
@given(st.lists(ODD, max_size=24), st.integers(0, 3), TYPES, st.sampled_from([1, 3, 2**40]))
def test_odd_points_give_a_result_or_a_refusal(values, features, dtype, k):
    n = len(values) // max(features, 1)
    x = torch.tensor(values[: n * features], dtype=torch.float64).view(n, features).to(dtype)
    # SLAPS's generators, like compiled calls, search without a look at the values.
    for method in "brute", "tree":
        unchecked = knn_edges.find(x.double().repeat(20, 1), 3, method=method)
        assert (unchecked.edge_index < 20 * n).all()
    assert rcf.GeometricFlowLayer(k)(x).shape == x.shape
    for method in "brute", "tree":
        with unless_refused(r"x\[.*\] is .*, but must be finite and within"):
            edge_index, weight = rcf.dgsl_rcf(x, k, method=method)
            assert ((weight > 0) & (weight <= 1)).all()
            assert len(edge_index.unique()) == (n if n > 1 else 0)


OVERSIZED = """
import resource, psutil, pytest, torch, rcf_torch as rcf
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
far, expander = torch.tensor([[0], [90_000_000]]), torch.randint(60_000, (2, 200_000))
for call in (
    lambda: rcf.effective_resistance(far),
    lambda: rcf.lly_curvature(far),
    lambda: rcf.resistance_flow(expander),
    lambda: rcf.effective_resistance(torch.ones(1).expand(30_000, 30_000)),
    lambda: rcf.resistance_flow(torch.ones(1).expand(10**6, 100, 100)),
    lambda: rcf.resistance_flow(torch.ones(200, 200, requires_grad=True), n_iter=10**6),
    lambda: rcf.GeometricFlowLayer()(torch.ones(30_000, 2)),
    lambda: rcf.knn_graph(torch.randn(100_000, 2), 5000),
):
    with pytest.raises(MemoryError, match="would need"):
        call()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_input_is_refused_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", OVERSIZED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


WITHIN_ITS_ESTIMATE = """
import resource, psutil, torch, graphs, rcf_torch as rcf
from rcf_torch._runtime import memory

def leave_only(needed, *_):
    cap = psutil.Process().memory_info().vms + int(needed)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

torch.manual_seed(0)
edge_index, weight = graphs.random_graph(20_000, degree=6)
plan = rcf.Plan(edge_index)
memory.check = leave_only
print(float(rcf.effective_resistance(plan, weight) @ weight))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_factor_fits_in_the_memory_that_its_check_asked_for():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WITHIN_ITS_ESTIMATE]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert float(done.stdout) == pytest.approx(19_999)
