"""Contenders take turns, each in a process of its own, so that a machine's slow minute falls on all of them."""

import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from benchmarks.harness.cells import Cell

ROUNDS = 3
# An epoch this many budgets long is too slow to repeat, and to have anything to gain from a warm-up.
LONG_EPOCH = 10
# `fit` gets one run of this many budgets: several short ones would each pay for setting up the Trainer.
FIT_BUDGETS = 2
# OpenMP's threads spin for a moment after their last job, and then sleep.
_SETTLE_SECONDS = 0.02

_worker: Any = None


def _serve(identity: tuple[str, str, Path], method: str, *arguments: Any) -> Any:
    global _worker
    if _worker is None:
        from benchmarks.harness.worker import Worker  # Only the contenders' processes import torch.

        _worker = Worker(*identity)
    return getattr(_worker, method)(*arguments)


class Remote:
    """A `Worker` in another process, which is replaced if it dies."""

    def __init__(self, contender: str, device: str, folder: Path) -> None:
        self.identity = contender, device, folder
        self._start()

    def submit(self, method: str, *arguments: Any) -> Future:
        try:
            return self._pool.submit(_serve, self.identity, method, *arguments)
        except BrokenProcessPool:
            self._start()
            return self.submit(method, *arguments)

    def measure(self, method: str, *arguments: Any) -> dict[str, Any]:
        try:
            outcome = self.submit(method, *arguments).result()
        except BrokenProcessPool:
            outcome = {"error": "failed: its process died"}
        except Exception as error:
            outcome = {"error": f"failed: {type(error).__name__}: {error}"}
        if "error" in outcome and self.submit("check").exception():
            self.close()
            self._start()
            wait([self.submit("check")])  # Its imports must not run during another's turn.
        return outcome

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _start(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Contest:
    def __init__(self, cells: Sequence[Cell], peers: Sequence[str], device: str, seconds: float, folder: Path) -> None:
        self.cells, self.seconds = cells, seconds
        self.peer_modes = ("eager", "replayed") if device == "cuda" else ("eager",)
        self.shared = {name: Remote(name, device, folder) for name in ("ours", *peers) if name != "compiled"}
        compilers = min(len(cells), max(1, len(os.sched_getaffinity(0)) - 1)) if "compiled" in peers else 0
        self.compilers = [Remote("compiled", device, folder) for _ in range(compilers)]
        self.compiler_of = dict(zip(cells, itertools.cycle(self.compilers)))

    def start(self) -> dict[str, Any]:
        """Start the processes and compile, side by side and before anything is timed. Describes the device."""
        described = [remote.submit("describe") for remote in self.shared.values()]
        # What fails here, for want of memory among so many, is tried again when its cell comes.
        wait([*described, *(remote.submit("prepare", cell, "eager") for cell, remote in self.compiler_of.items())])
        return described[0].result()

    def results(self) -> Iterator[dict[str, Any]]:
        for cell in self.cells:
            remotes = self.shared | ({"compiled": self.compiler_of[cell]} if self.compilers else {})
            wait([remote.submit("load", cell) for remote in remotes.values()])
            yield {"model": cell.model, "graph": cell.graph, "timings": self._timings(cell, remotes)}
            wait([remote.submit("forget", cell) for remote in remotes.values()])

    def close(self) -> None:
        for remote in (*self.shared.values(), *self.compilers):
            remote.close()

    def _timings(self, cell: Cell, remotes: dict[str, Remote]) -> dict[str, dict[str, Any]]:
        entrants = [("ours", "step"), *itertools.product(list(remotes)[1:], self.peer_modes)]
        first = {(name, mode): remotes[name].measure("prepare", cell, mode) for name, mode in entrants}
        turns: dict[tuple[str, str], list[dict[str, Any]]] = {("ours", "fit"): []}
        for (name, mode), outcome in first.items():
            # Our own first epoch, and a compiled one, may have built kernels or graph structures.
            counts = name not in ("ours", "compiled") and outcome.get("seconds", 0) > LONG_EPOCH * self.seconds
            turns[name, mode] = [outcome] if counts or "error" in outcome else []
        for number in range(ROUNDS):
            for (name, mode), taken in turns.items():
                if mode == "fit":
                    due, seconds = number == ROUNDS // 2, FIT_BUDGETS * self.seconds
                else:
                    # Twice the budget, so that an epoch a little longer than a turn still gets all its turns.
                    spent = sum(turn.get("seconds", float("inf")) for turn in taken)
                    due, seconds = spent < 2 * self.seconds, self.seconds / ROUNDS
                if due:
                    time.sleep(_SETTLE_SECONDS)
                    taken.append(remotes[name].measure("turn", cell, mode, seconds))
        return {
            _label(name, mode): _summary(taken, first.get((name, mode), first["ours", "step"]))
            for (name, mode), taken in turns.items()
        }


def _label(name: str, mode: str) -> str:
    return mode if name == "ours" else name if mode == "eager" else f"{name} {mode}"


def _summary(turns: list[dict[str, Any]], first: dict[str, Any]) -> dict[str, Any]:
    if "error" in turns[-1]:
        return turns[-1]
    milliseconds = [1000 * turn["seconds"] / turn["epochs"] for turn in turns]
    return {
        "ms": statistics.median(milliseconds),
        "turns_ms": milliseconds,
        "epochs": sum(turn["epochs"] for turn in turns),
        "peak_bytes": max((turn["peak"] for turn in (first, *turns) if "peak" in turn), default=None),
    }
