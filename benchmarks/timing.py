"""Timing and tables for the benchmarks."""

import argparse
import platform
import statistics
import time
from pathlib import Path

import torch


def once(run):
    """Seconds for one call, including any work that it leaves queued on the GPU."""
    start = time.perf_counter()
    run()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(*rivals, seconds=1.0, rounds=3):
    """The median time of each rival after a warm-up call. They take turns, so drift hits all."""
    times = [[] for _ in rivals]
    for run in rivals:
        once(run)
    for _ in range(rounds):
        for run, own in zip(rivals, times, strict=True):
            end = time.perf_counter() + seconds / rounds
            own.append(once(run))
            while time.perf_counter() < end:
                own.append(once(run))
    return [statistics.median(own) for own in times]


def timed(run):
    """The time and the result. Past three seconds, one cold call is the measurement."""
    results = []
    first = once(lambda: results.append(run()))
    return first if first > 3 else race(run, seconds=0.5, rounds=1)[0], results[0]


def with_backward(function, x):
    """A call of `function` and of its backward pass, under one fixed random gradient."""
    x = x.detach().requires_grad_()
    incoming = torch.randn_like(function(x))
    return lambda: torch.autograd.grad(function(x), x, incoming)


def peak_memory():
    """The most bytes that this process has held. getrusage would count its parent's too."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def duration(seconds):
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s"


def header(*columns):
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def describe_machine(device="cpu"):
    info = Path("/proc/cpuinfo")
    names = [s for s in info.read_text().splitlines() if "model name" in s] if info.exists() else []
    cpu = names[0].split(": ")[1] if names else platform.processor()
    gpu = f"{torch.cuda.get_device_name()}, " if device == "cuda" else ""
    capability = torch.backends.cpu.get_cpu_capability()
    print(
        f"{gpu}{cpu} ({capability}), {torch.get_num_threads()} threads, torch {torch.__version__}"
    )


def main(description, usual, on_request=()):
    """Print the chosen tables. Each is a function of the device."""
    tables = {table.__name__: table for table in (*usual, *on_request)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tables", nargs="+", choices=tables, default=[t.__name__ for t in usual])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    torch.manual_seed(0)
    describe_machine(options.device)
    for name in options.tables:
        tables[name](options.device)
