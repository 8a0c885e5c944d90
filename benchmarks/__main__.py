"""Time logitkit against its peers. Full-size runs rewrite their rows of docs/benchmarks.md."""

import argparse
import os
import sys

from benchmarks import environments

INSIDE = "LOGITKIT_BENCHMARK"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="workloads or topics, in the order to run them; by default all")
    add("--list", action="store_true", help="show the workloads' names")
    add("--quick", action="store_true", help="a tenth of the size, against the likeliest peer only")
    add("--scale", type=float, help="the share of the full size")
    add("--ours-only", action="store_true", help="no peers, and nothing to install")
    add(
        "--every-peer",
        action="store_true",
        help="try every solver and tolerance, not only the last run's best",
    )
    flags = parser.parse_args()

    if INSIDE in os.environ:
        from benchmarks.run import run

        run(flags)
        return

    # Start again among the peers, with OpenBLAS left to pick its own kernel and bytecode cached as usual.
    interpreter = sys.executable
    if not (flags.ours_only or flags.list):
        interpreter = str(environments.python("peers"))
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if name not in unwanted}
    os.execve(interpreter, [interpreter, "-m", "benchmarks", *sys.argv[1:]], variables | {INSIDE: "1"})


main()
