"""Race the chosen workloads, print each result as it comes, and keep the page up to date."""

import argparse
import math
import time

from benchmarks import page, peers, results, wide, workloads
from benchmarks.problem import Workload
from benchmarks.race import race

SECTIONS = {
    "main": workloads.MAIN,
    "start-up": workloads.START_UP,
    "shapes": wide.SHAPES,
    "features": wide.FEATURES,
}
BY_NAME = {workload.name: workload for section in SECTIONS.values() for workload in section}
GROUPS = SECTIONS | {"wide": wide.SHAPES + wide.FEATURES, "all": list(BY_NAME.values())}
PATIENCE = 4  # outside the main table it is enough to know that every peer is this many times slower


def _chosen(names: list[str]) -> list[Workload]:
    if unknown := [name for name in names if name not in GROUPS and name not in BY_NAME]:
        raise SystemExit(f"No workload or group is called {unknown[0]!r}. See --list.")
    return [workload for name in names for workload in GROUPS.get(name) or [BY_NAME[name]]]


def run(flags: argparse.Namespace) -> None:
    if flags.list:
        for name, section in SECTIONS.items():
            print(name, *(f"  {workload.name:18}{workload.title}" for workload in section), sep="\n")
        return
    chosen = _chosen(flags.names or (["main"] if flags.quick else ["main", "start-up"]))
    scale = flags.scale or (0.1 if flags.quick else 1.0)
    if not flags.ours_only:
        peers.preload()

    found = []
    for workload in chosen:
        rivals = [*workload.peers, *(workload.outsiders if flags.every_peer else ())]
        rivals = [] if flags.ours_only else rivals[:1] if flags.quick else rivals
        start = time.perf_counter()
        result = race(workload, scale, rivals, math.inf if workload in workloads.MAIN else PATIENCE)
        found.append(result)
        print(f"{workload.name}: {workload.title} ({time.perf_counter() - start:.0f} s to measure)")
        for entry in [result.ours, *result.peers]:
            print(f"  {entry.name:32}{page.outcome(entry)}", flush=True)
        if scale == 1 and not flags.ours_only and not flags.quick:
            results.save(workload.name, result)
            saved = results.load()
            page.write(
                {name: [saved[w.name] for w in rows if w.name in saved] for name, rows in SECTIONS.items()}
            )
    print(f"\nAt {scale:g} of the full size:\n" * (scale != 1), page.summary(found), sep="\n")
