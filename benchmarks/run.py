"""Race the chosen workloads, print each result as it comes, and keep the page up to date."""

import argparse
import time
from dataclasses import replace

from benchmarks import page, peers, results
from benchmarks.environments import has
from benchmarks.problem import Contender, Workload
from benchmarks.race import race
from benchmarks.topics import TOPICS

BY_NAME = {workload.name: workload for topic in TOPICS.values() for workload in topic}


def chosen(names: list[str]) -> list[Workload]:
    if unknown := [name for name in names if name not in TOPICS and name not in BY_NAME]:
        raise SystemExit(f"No workload or topic is called {unknown[0]!r}. See --list.")
    found = (workload.name for name in names or TOPICS for workload in TOPICS.get(name) or [BY_NAME[name]])
    return [BY_NAME[name] for name in dict.fromkeys(found)]


def runnable(plan: list[tuple[Workload, list[Contender]]]) -> list[tuple[Workload, list[Contender]]]:
    """Say what this machine lacks, and leave out the workloads and peers that need it."""
    skipped: dict[str, set[str]] = {}

    def can_run(part: Workload | Contender) -> bool:
        for need in (lacking := [need for need in part.needs if not has(need)]):
            skipped.setdefault(need, set()).add(part.name)
        return not lacking

    def with_reference(workload: Workload) -> Workload:
        lacking = workload.reference and not can_run(workload.reference[0])
        return replace(workload, reference=None) if lacking else workload

    plan = [(with_reference(each), list(filter(can_run, rivals))) for each, rivals in plan if can_run(each)]
    for need, names in skipped.items():
        print(f"Lacking {need}, so skipping {', '.join(sorted(names))}.")
    return plan


def promising(rivals: list[Contender], last: results.Result | None) -> list[Contender]:
    """The peers that came close in the `last` race, from the tolerances that counted then."""
    if last is None or last.rival is None or last.rival.outcome != "reached":
        return rivals
    entries, kept = {entry.name: entry for entry in last.peers}, []
    for peer in rivals:
        if (entry := entries.get(peer.name)) is None:
            kept.append(peer)
        elif entry.outcome == "reached" and entry.seconds < 1.5 * last.rival.seconds:
            start = list(peer.tolerances).index(entry.tolerance) if entry.tolerance in peer.tolerances else 0
            kept.append(replace(peer, tolerances=peer.tolerances[start:]))
    return kept


def run(flags: argparse.Namespace) -> None:
    if flags.list:
        for name, topic in TOPICS.items():
            print(name, *(f"  {workload.name:20}{workload.title}" for workload in topic), sep="\n")
        return
    scale, saved, plan = flags.scale or (0.1 if flags.quick else 1.0), results.load(), []
    for workload in chosen(flags.names):
        rivals = [*workload.peers, *(workload.outsiders if flags.every_peer else ())]
        if scale == 1 and not flags.every_peer:
            rivals = promising(rivals, saved.get(workload.name))
        plan.append((workload, [] if flags.ours_only else rivals[:1] if flags.quick else rivals))
    plan, found = runnable(plan), []
    if not flags.ours_only:
        peers.preload()

    for workload, rivals in plan:
        start = time.perf_counter()
        try:
            result = race(workload, scale, rivals)
        except Exception as error:  # its data could not be fetched or made
            print(f"{workload.name}: skipped, because of {error!r}", flush=True)
            continue
        found.append(result)
        print(f"{workload.name}: {workload.title} ({time.perf_counter() - start:.0f} s to measure)")
        for entry in [result.ours, *result.peers]:
            if entry.outcome != "not run":
                print(f"  {entry.name:32}{page.outcome(entry)}", flush=True)
        if scale == 1 and not flags.ours_only and not flags.quick:
            results.save(workload.name, result)
            page.write(TOPICS, results.load())
    print(f"\nAt {scale:g} of the full size:" if scale != 1 else "", page.summary(found), sep="\n")
    if found and scale == 1 and not flags.ours_only and not flags.quick:
        page.chart(TOPICS, results.load())
    if any(result.one_core for result in found):
        print("", page.cores(found), sep="\n")
