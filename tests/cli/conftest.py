import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from airflow_resilience.cli import main
from tests.support.circuit_states import Circuits


class Answer(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def line(self, start):
        """The first line that begins so, with single spaces."""
        lines = (" ".join(line.split()) for line in self.out.splitlines())
        return next(line for line in lines if line.startswith(start))


@pytest.fixture
def cli(capfd):
    """Runs the command in this process."""

    def run(*words):
        capfd.readouterr()
        return Answer(main([str(word) for word in words]), *capfd.readouterr())

    return run


@pytest.fixture
def installed():
    """Runs a program of this environment, as a shell would."""

    def run(program, *words, env=None):
        command = [Path(sys.executable).with_name(program), *words]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        return Answer(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def circuits(state_path):
    return Circuits(state_path)


@pytest.fixture
def metadata(run_dag):
    """Airflow's metadata database, migrated and empty."""
