"""Run the manual's pages, and write into them what their examples print and draw.

    python tools/pages.py [--pictures] [PAGE ...]

A page's `python` blocks, and the `logitkit` lines of its `sh` blocks, run in order in a scratch folder. An
`output` block gets what the block before it printed, warnings included. A picture in `images/` gets what the
block before it drew: the file of that name, a screenshot of the HTML page of that name, or else the figure.
"""

import argparse
import io
import math
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import zip_longest
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

import logitkit as lk
from logitkit import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PART = re.compile(
    r"^```(?P<language>python|sh|output)\n(?P<body>.*?)^```|^!\[[^\]]*\]\((?P<picture>images/[^)]+)\)",
    re.DOTALL | re.MULTILINE,
)

_MEASURED = "benchmarks"  # the page whose picture the benchmarks draw
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_WORD = re.compile(rf"{_NUMBER}|\w+|[^\s\w-]")
_STEPS = re.compile(r"\d+ (?:iteration|epoch|point)\w*")


def refreshed(page: Path, pictures: bool = False) -> str:
    """The text of `page` with today's outputs. With `pictures`, its pictures are drawn again too."""
    namespace: dict[str, object] = {}
    printed = ""

    def visit(part: re.Match[str]) -> str:
        nonlocal printed
        if part["language"] == "output":
            return "```output\n" + "".join(f"{line.rstrip()}\n" for line in printed.splitlines()) + "```"
        if part["language"]:
            plt.close("all")
            printed = _run(part["language"], part["body"], namespace)
        elif pictures and page.stem != _MEASURED:
            _save_picture(page.parent / part["picture"])
        return part[0]

    plt.switch_backend("agg")
    wide = pd.option_context("display.width", 110, "display.max_columns", None)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), wide:
        shutil.copytree(ROOT / "examples", "examples")
        try:
            return PART.sub(visit, page.read_text(encoding="utf-8"))
        finally:
            plt.close("all")


def differences(old: str, new: str) -> Iterator[tuple[str, str]]:
    """The lines that differ by more than last digits, spacing and counts of steps, as processors may."""
    for before, after in zip_longest(old.splitlines(), new.splitlines(), fillvalue=""):
        words = (_WORD.findall(_STEPS.sub("steps", line)) for line in (before, after))
        if not all(_alike(*pair) for pair in zip_longest(*words, fillvalue="")):
            yield before, after


def _alike(one: str, other: str) -> bool:
    if not (re.fullmatch(_NUMBER, one) and re.fullmatch(_NUMBER, other)):
        return one == other
    digits, _, exponent = one.partition("e")
    decimals = len(digits.partition(".")[2])
    if not decimals and not exponent:
        return float(one) == float(other)  # a count
    last_digit = 10.0 ** (int(exponent or 0) - decimals)
    return math.isclose(float(one), float(other), rel_tol=1e-3, abs_tol=1.5 * last_digit)


def _run(language: str, code: str, namespace: dict[str, object]) -> str:
    """What the block prints. Commands run in this process, which saves seconds on each."""
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed), warnings.catch_warnings():
        for category in (lk.FindingWarning, lk.ConvergenceWarning):
            warnings.simplefilter("always", category)
        warnings.showwarning = lambda message, category, *_: print(f"{category.__name__}: {message}")
        if language == "python":
            exec(code, namespace)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("logitkit ") and cli.main(shlex.split(line, comments=True)[1:]):
                    raise RuntimeError(f"{line}\n{printed.getvalue()}")
    return printed.getvalue()


def _save_picture(destination: Path) -> None:
    drawn = Path(destination.name)
    if (html := drawn.with_suffix(".html")).exists():
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,1400"]
        subprocess.run(
            [*browser, f"--screenshot={drawn}", html.resolve().as_uri()], check=True, capture_output=True
        )
    elif not drawn.exists():
        if not plt.get_fignums():
            raise RuntimeError(f"The example before {destination.name} drew nothing.")
        plt.savefig(drawn, dpi=100)
    with Image.open(drawn) as image:
        image.thumbnail((1100, 1400))
        # A palette makes the file a third of the size.
        image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(destination, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES, help="by default, all")
    parser.add_argument("--pictures", action="store_true", help="draw the pictures again; needs Chromium")
    arguments = parser.parse_args()
    for page in arguments.pages:
        text = refreshed(page.resolve(), arguments.pictures)
        if text != page.read_text(encoding="utf-8"):
            page.write_text(text, encoding="utf-8")
            print(f"Updated {page}")


if __name__ == "__main__":
    main()
