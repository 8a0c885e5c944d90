"""The command as a process: what it imports, and what is left after a bad day."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes and resource limits")
COMMAND = [sys.executable, "-m", "logitkit"]


@pytest.fixture
def many_rows(tmp_path):
    (tmp_path / "new.csv").write_text("age,lwt,race\n" + "20,100,white\n" * 20_000)
    return tmp_path / "new.csv"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", "numpy rich"),
        (
            "fit {data} --formula low~age+race --test-size 0.2",
            "pandas numba sklearn matplotlib scipy.stats rich",
        ),
        ("predict {model} {data} --keep race --reasons 2 --na unknown", "pandas numba sklearn scipy rich"),
    ],
)
def test_heavy_packages_stay_unloaded(model, births, arguments, unwanted):
    words = [word.format(data=births, model=model) for word in arguments.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *words], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & set(unwanted.split())


def test_an_output_never_replaces_an_input(run, model, births, tmp_path):
    shutil.copy(births, "data.csv")
    Path("soft.csv").symlink_to("data.csv")
    Path("hard.csv").hardlink_to("data.csv")
    before = files(tmp_path)
    for arguments in (
        "fit data.csv --target low -o ./data.csv",
        "fit d*.csv --target low --report soft.csv",
        "predict model.json data.csv -o hard.csv",
        "predict model.json data.csv -o model.json",
        "evaluate model.json data.csv --report model.json",
        "export model.json --to sql -o model.json",
    ):
        assert "is an input" in run(*arguments.split()).err
    assert files(tmp_path) == before


def test_a_bad_row_leaves_the_earlier_output(run, model, many_rows, tmp_path):
    many_rows.write_text(many_rows.read_text() + "twenty,100,white\n")
    Path("out.csv").write_text("earlier")
    before = files(tmp_path)
    assert "row 20002" in run("predict", model, many_rows, "-o", "out.csv").err
    assert files(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_output(model, many_rows, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    before = files(tmp_path)
    limited = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", *COMMAND]
    done = subprocess.run(
        [*limited, "predict", model, many_rows, "-o", tmp_path / "out.csv"], capture_output=True
    )
    assert done.returncode == 1
    assert done.stderr.count(b"\n") == 1
    assert b"out.csv" in done.stderr
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_in_mid_write_leaves_the_earlier_output(model, many_rows, tmp_path, name):
    number, output, second = getattr(signal, name), tmp_path / "out.csv", tmp_path / "second.csv"
    output.write_text("earlier")
    os.mkfifo(second)
    before = files(tmp_path)
    with (
        subprocess.Popen(
            [*COMMAND, "predict", model, many_rows, second, "-o", output],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(
                signal.SIGINT, signal.SIG_DFL
            ),  # a background job inherits it ignored
        ) as process,
        second.open("w"),
    ):  # opens once the first file has been scored
        process.send_signal(number)
        errors = process.communicate(timeout=30)[1]
    assert process.returncode in (128 + number, -number)
    assert b"Traceback" not in errors
    assert output.read_text() == "earlier"
    assert files(tmp_path) == before or name == "SIGKILL"


def test_standard_input_and_a_closed_pipe(model, many_rows):
    with (
        many_rows.open() as rows,
        subprocess.Popen(
            [*COMMAND, "predict", model, "-"], stdin=rows, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process,
    ):
        assert process.stdout.readline() == b"prediction,p_0,p_1,note\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_appending_destroys_neither_an_input_nor_a_log(model, many_rows, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    for path, flags, status in ((many_rows, [], 1), (log, ["-o", "/dev/stdout"], 0)):
        before = path.read_text()
        with path.open("a") as out:
            done = subprocess.run([*COMMAND, "predict", model, many_rows, *flags], stdout=out)
        assert done.returncode == status
        assert path.read_text().startswith(before)
        assert (path.read_text() == before) == bool(status)


def test_names_work_in_an_ascii_locale(tmp_path):
    (tmp_path / "日本.csv").write_text(
        "x,結果\n" + "1,はい\n2,いいえ\n2,はい\n1,いいえ\n" * 9, encoding="utf-8"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ["fit", "日本.csv", "--target", "結果", "-o", "型.json"]
    done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, env=ascii_only, capture_output=True)
    assert "Event: 結果 = はい".encode() in done.stdout
    assert (tmp_path / "型.json").exists()


def test_progress_shows_on_a_terminal_only(run, model, many_rows, monkeypatch):
    monkeypatch.setattr("logitkit.progress._PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert run("predict", model, many_rows, "-o", "out.csv").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Scored 20,000 rows" in run("predict", model, many_rows, "-o", "out.csv").err
