"""Thread counts are left as they were found, and memory limits are seen."""

import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401
import threadpoolctl
import torch

from rcf_torch._runtime import blas, cgroups, memory

MB = 2**20


def blas_threads():
    pools = threadpoolctl.ThreadpoolController().select(threading_layer="pthreads")
    return {pool["num_threads"] for pool in pools.info()}


@pytest.fixture
def two_blas_threads():
    """Set from a thread that ends, so that no living thread owns the limit."""
    if not (before := blas_threads()):
        pytest.skip("this BLAS has no threads of its own")

    def set_all(count):
        thread = threading.Thread(target=threadpoolctl.threadpool_limits, args=(count, "blas"))
        thread.start()
        thread.join()

    blas._libraries.cache_clear()
    set_all(2)
    yield
    set_all(max(before))


def test_overlapping_calls_restore_the_blas_threads(two_blas_threads):
    first, second = blas.single_threaded(), blas.single_threaded()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}
        with threadpoolctl.threadpool_limits(1, "blas"):  # Neither thread is left in control.
            assert blas_threads() == {1}


def test_a_limit_of_another_thread_is_not_made_permanent(two_blas_threads):
    with ThreadPoolExecutor(1) as other:
        limit = other.submit(threadpoolctl.threadpool_limits, 3, "blas").result()
        with blas.single_threaded():
            other.submit(limit.restore_original_limits).result()
        assert blas_threads() == {2}


@pytest.mark.parametrize(
    "build",
    [
        {"internal_api": "openblas", "threading_layer": "openmp"},
        {"internal_api": "flexiblas", "current_backend": "OPENBLAS-OPENMP"},
    ],
)
def test_an_openmp_blas_leaves_the_kernels_their_threads(build, monkeypatch, set_threads):
    library = types.SimpleNamespace(
        **build, user_api="blas", info=lambda: build, num_threads=2, set_num_threads=set_threads
    )
    found = types.SimpleNamespace(lib_controllers=[library])
    monkeypatch.setattr(threadpoolctl.ThreadpoolController, "select", lambda *_, **__: found)
    monkeypatch.setattr(blas, "_libraries", blas._libraries.__wrapped__)
    set_threads(2)
    with blas.single_threaded():
        assert torch.get_num_threads() == 2


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """Lays out a process's groups, from {folder: (limit, usage, file cache)} in megabytes."""
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(cgroups, "_groups", cgroups._groups.__wrapped__)

    def lay_out(version, own, root, groups):
        if version == 1:
            membership, source, unlimited = "4:memory", "cgroup x rw,memory", 2**63 - 4096
            limit_file, usage_file, prefix = "limit_in_bytes", "usage_in_bytes", "total_"
        else:
            membership, source, unlimited = "0:", "cgroup2 x rw", "max"
            limit_file, usage_file, prefix = "max", "current", ""
        (tmp_path / "cgroup").write_text(f"7:cpu,cpuacct:/other\n{membership}:{own}\n")
        (tmp_path / "mountinfo").write_text(
            f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {tmp_path} rw shared:4 - {source}\n"
        )
        for name, (limit, usage, cache) in groups.items():
            folder = tmp_path / name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"memory.{limit_file}").write_text(f"{limit * MB if limit else unlimited}\n")
            (folder / f"memory.{usage_file}").write_text(f"{usage * MB}\n")
            half = cache * MB // 2
            statistics = f"shmem 5\n{prefix}active_file {half}\n{prefix}inactive_file {half}\n"
            (folder / "memory.stat").write_text(statistics)

    return lay_out


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("own", "root", "groups", "free"),
    [
        ("/", "/", {".": (100, 70, 40)}, 70),
        ("/job/step", "/", {"job": (100, 60, 10), "job/step": (None, 5, 0)}, 50),
        ("/job/step", "/", {"job": (100, 20, 0), "job/step": (30, 5, 0)}, 25),
        ("/docker/a1/worker", "/docker/a1", {".": (100, 20, 0), "worker": (60, 20, 0)}, 40),
        ("/", "/", {".": (100, 101, 0)}, 0),
    ],
    ids=["container", "limit above", "tighter limit inside", "mounted from inside", "full"],
)
def test_the_limit_of_a_control_group_is_seen(control_groups, version, own, root, groups, free):
    control_groups(version, own, root, groups)
    assert memory.available() == free * MB
    with pytest.raises(MemoryError, match=r"the work would need 0\.2 GB"):
        memory.check(2e8, "the work")


@pytest.mark.parametrize("version", [1, 2])
def test_groups_without_limits_and_machines_without_groups(control_groups, version):
    assert cgroups.headrooms() == []
    control_groups(version, "/user", "/", {"user": (None, 50, 0)})
    assert cgroups.headrooms() == []
