"""The peers' virtual environments, made on first use in the user's cache folder."""

import os
import shutil
import subprocess
import venv
from functools import cache
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = ROOT / "benchmarks" / "scripts"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "logitkit-benchmarks"

PEERS = [
    *("scikit-learn", "scikit-learn-intelex", "glum", "skglm", "liblinear-multicore", "statsmodels"),
    *("firthmodels", "gpboost", "xlogit", "optbinning", "marginaleffects"),
]
REQUIREMENTS = {
    # logitkit is installed beside its peers, so that all use one NumPy and one BLAS.
    # marginaleffects fails on Polars 2.
    "peers": [["--editable", f"{ROOT}[dask,onnx]", "polars<2"], *([peer] for peer in PEERS)],
    "adelie": [["adelie", "numpy<2"]],
    "dask": [["--editable", f"{ROOT}[dask]", "dask-ml"]],
}


def python(name: str) -> Path:
    """The interpreter of the named environment. What cannot be installed is left out, until the next run."""
    folder, requirements = CACHE / name, REQUIREMENTS[name]
    interpreter, receipt = folder / "bin" / "python", folder / "installed.txt"
    if not receipt.exists() or receipt.read_text() != str(requirements):
        print(f"Installing {name} in {folder}", flush=True)
        venv.create(folder, with_pip=True, symlinks=True)
        pip = [interpreter, "-m", "pip", "install", "--quiet"]
        if not sum(abs(subprocess.call([*pip, *words])) for words in requirements):
            receipt.write_text(str(requirements))
    return interpreter


@cache
def has(need: str) -> bool:
    """Whether there is this Python module, "R:package", "venv:environment" or absolute path."""
    kind, _, name = need.rpartition(":")
    if kind == "R":
        check = ["Rscript", "-e", f"quit(status = !nzchar(system.file(package = '{name}')))"]
        return bool(shutil.which("Rscript")) and not subprocess.call(check)
    if kind == "venv":
        return python(name).parents[1].joinpath("installed.txt").exists()
    return Path(need).exists() if need.startswith("/") else find_spec(need) is not None
