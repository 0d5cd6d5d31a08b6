"""Make the fits that are missing, and write docs/reproduction.md with a page for each paper.

DATA holds wisconsin/, mias/all-mias/, busi/ and rsna/images/{benign,malignant}/. Once RUNS has its
samples/, DATA is read only for the region models. Delete RUNS after a change to the library.
"""

import argparse
import functools
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.reproduction import costs, fits, pages, regions, samples
from benchmarks.reproduction.samples import HOLD_OUTS
from benchmarks.reproduction.trials import PAPER, TRIALS, matches

KINDS = ("classical", "networks", "backbones", "regions")


def chosen(options: argparse.Namespace, trial: str, pattern: str) -> list[str]:
    return [
        model
        for model, entry in fits.entries(trial).items()
        if matches(f"{trial}/{model}", [pattern])
        and not matches(f"{trial}/{model}", options.skip)
        and fits.kind_of(entry) in options.kinds
    ]


def planned(options: argparse.Namespace) -> list[fits.Job]:
    """By the first pattern of `--only` that fits, but with every further hold-out at the end."""
    ranked = {}
    for name, trial in TRIALS.items():
        for rank, pattern in enumerate(options.only):
            if models := chosen(options, name, pattern):
                samples.prepare(trial.samples, options.data, options.runs / "samples")
            for job in fits.waiting_jobs(options.runs, name, models):
                if (number := job.numbers[0]) < options.splits:
                    ranked.setdefault(job, (job.arm == PAPER and number > 0, rank, number))
    return sorted(ranked, key=ranked.get)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduction", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="?", default=Path("runs/reproduction"))
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=KINDS, help="of models to fit")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns of TRIAL/MODEL")
    parser.add_argument("--skip", nargs="+", default=[], help="patterns of TRIAL/MODEL")
    parser.add_argument("--processes", type=int, default=1, help="fits at a time")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="then start no fit")
    parser.add_argument("--note", default="", help="shown on the pages beside the device")
    parser.add_argument("--costs", action="store_true", help="time the networks left untrained")
    parser.add_argument("--splits", type=int, default=HOLD_OUTS, help="at most, in each arm")
    parser.add_argument("--no-pages", action="store_true")
    options = parser.parse_args()

    work = functools.partial(
        fits.attempt, options.runs, options.note, time.time() + options.seconds
    )
    if options.processes == 1:
        list(map(work, planned(options)))
    else:
        with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(work, planned(options)))
    if options.costs:
        for trial, pattern in itertools.product(TRIALS, options.only):
            for model in chosen(options, trial, pattern):
                costs.measure(options.runs, trial, model)
    if "regions" in options.kinds:
        regions.run_regions(options.data, options.runs)
    if not options.no_pages:
        pages.write_pages(options.runs, Path(__file__).parents[2] / "docs")


if __name__ == "__main__":
    main()
