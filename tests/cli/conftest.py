import csv
import io
import json
from typing import NamedTuple

import pytest
from support import data_path

import logitkit as lk
from logitkit.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)  # NaN and Infinity are not JSON

    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOGITKIT_DEBUG", raising=False)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Done(status, *capsys.readouterr())

    return run


@pytest.fixture
def births():
    return data_path("birthwt.csv")


@pytest.fixture
def model(births, tmp_path):
    lk.fit("low ~ age + lwt + race", births).save(tmp_path / "model.json")
    return tmp_path / "model.json"
