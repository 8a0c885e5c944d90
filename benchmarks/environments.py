"""The peers' virtual environments, made on first use in the user's cache folder."""

import os
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = ROOT / "benchmarks" / "scripts"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "logitkit-benchmarks"

PEERS = ["scikit-learn", "scikit-learn-intelex", "glum", "skglm", "statsmodels", "firthmodels"]
REQUIREMENTS = {
    # logitkit is installed beside its peers, so that all use one NumPy and one BLAS.
    "peers": ["--editable", f"{ROOT}[dask,onnx]", "polars", *PEERS],
    "adelie": ["adelie", "numpy<2"],
    "dask": ["--editable", f"{ROOT}[dask]", "dask-ml"],
}


def python(name: str) -> Path:
    """The interpreter of the named environment, installed if need be."""
    folder, requirements = CACHE / name, REQUIREMENTS[name]
    interpreter, receipt = folder / "bin" / "python", folder / "installed.txt"
    if not receipt.exists() or receipt.read_text() != str(requirements):
        print(f"Installing {name} in {folder}", flush=True)
        venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *requirements], check=True)
        receipt.write_text(str(requirements))
    return interpreter
