"""Trains or serves real models, with random weights, under each allocator in turn.

Needs a GPU, and the packages torch, torchvision, transformers and tenure. Every run is a process of
its own, because PyTorch settles on its allocator once.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from workloads import WORKLOADS

OURS, DEFAULT, EXPANDABLE = ALLOCATORS = ("tenure", "default", "expandable")
Row = dict[str, Any]


def run_here(job: Row) -> Row:
    import torch

    if job["allocator"] == OURS:
        import tenure

        tenure.install(torch=True, cupy=False)
    on_gpu = job["device"] == "cuda"
    if job["limit"] and on_gpu:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, job["limit"] / total))
    torch.use_deterministic_algorithms(job["deterministic"])
    torch.manual_seed(0)
    digest, times = hashlib.sha256(), []
    try:
        step = WORKLOADS[job["workload"]].make(job["batch"], job["device"])
        for number in range(job["steps"]):
            start = time.perf_counter()
            # The copy waits for the GPU.
            result = step(number).detach().cpu()
            if job["allocator"] == OURS:
                tenure.end_step()
            times.append(time.perf_counter() - start)
            digest.update(result.numpy().tobytes())
    except torch.OutOfMemoryError:
        return {"fits": False}
    return {
        "fits": True,
        "digest": digest.hexdigest(),
        # A mean, so that the steps which take or move memory count. The first half warms up.
        "seconds": statistics.fmean(times[len(times) // 2 :]),
        "held": torch.cuda.max_memory_reserved() if on_gpu else 0,
    }


def run(job: Row) -> Row:
    environment = {key: value for key, value in os.environ.items() if "ALLOC_CONF" not in key}
    environment["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{job['allocator'] == EXPANDABLE}"
    environment["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    print(f"{job['workload']}, {job['allocator']}, batch {job['batch']}", file=sys.stderr)
    command = [sys.executable, __file__, "--job", json.dumps(job)]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return dict(json.loads(output.splitlines()[-1]))


def largest(fits: Callable[[int], bool], guess: int) -> int:
    """Bisects, so where fitting is not monotonic it finds an edge that may not be the last."""
    good, bad = 0, guess
    while fits(bad):
        good, bad = bad, 2 * bad
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return good


def compare(workload: str, options: argparse.Namespace) -> list[Row]:
    batch = options.batch or WORKLOADS[workload].batch
    base = {"workload": workload, "batch": batch, "steps": options.steps, "device": options.device}

    def under(allocator: str, **changes: object) -> Row:
        return run(base | {"allocator": allocator, "limit": 0, "deterministic": False} | changes)

    def fitting(allocator: str, **changes: object) -> Row:
        if not (result := under(allocator, **changes))["fits"]:
            sys.exit(f"{workload} does not fit under {allocator}: give a --batch below {batch}")
        return result

    def row(measure: str, figures: dict[str, Any], met: bool) -> Row:
        return {"workload": workload, "measure": measure, **figures, "target_met": met}

    digests = {name: fitting(name, deterministic=True)["digest"] for name in ALLOCATORS}
    short = {name: digest[:12] for name, digest in digests.items()}
    rows = [row("digest of results", short, digests[OURS] == digests[DEFAULT])]

    runs: dict[str, list[Row]] = {name: [] for name in ALLOCATORS}
    for turn in range(options.rounds):
        for name in ALLOCATORS[turn % 3 :] + ALLOCATORS[: turn % 3]:
            runs[name].append(fitting(name))
    times = {name: 1000 * statistics.median(r["seconds"] for r in runs[name]) for name in runs}
    rows.append(row("ms a step", times, times[OURS] <= 1.01 * min(times.values())))
    if options.device != "cuda":
        return [each | {"target_met": None} for each in rows]

    held = {name: max(r["held"] for r in runs[name]) / 2**20 for name in runs}
    share = 0.85 if WORKLOADS[workload].varies else float("inf")
    is_met = held[OURS] <= min(held[EXPANDABLE], share * held[DEFAULT])
    rows.append(row("peak MiB held", held, is_met))

    def largest_under(name: str) -> int:
        limit = int(options.limit_gib * 2**30)
        return largest(lambda batch: under(name, batch=batch, limit=limit)["fits"], batch)

    if options.limit_gib:
        most = {name: largest_under(name) for name in ALLOCATORS}
        measure = f"largest batch in {options.limit_gib:g} GiB"
        rows.append(row(measure, most, most[OURS] == max(most.values())))
    return rows


def table(rows: list[Row]) -> str:
    def cell(value: object) -> str:
        return f"{value:.2f}" if isinstance(value, float) else str(value)

    lines = [list(rows[0])] + [[cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)} [default: all]")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3, help="timed runs under each allocator")
    parser.add_argument("--batch", type=int, help="in place of each workload's own")
    parser.add_argument("--limit-gib", type=float, help="also find the largest batch under this")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks this script"
    )
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return print(json.dumps(run_here(options.job)))
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    if min(options.steps, options.rounds, options.batch or 1) < 1:
        parser.error("the steps, the rounds and the batch are at least 1")
    if options.device == "cuda":
        import torch

        if not torch.cuda.device_count():
            sys.exit("PyTorch finds no GPU, and this benchmark measures nothing without one")
    rows = [row for name in options.workloads or WORKLOADS for row in compare(name, options)]
    print(json.dumps(rows, indent=2) if options.json else table(rows))


if __name__ == "__main__":
    main()
