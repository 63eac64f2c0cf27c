import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[2]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture
def root():
    return ROOT


def _runner(program, folder):
    def run(*words, status=0, env=None, under=()):
        environment = os.environ | {"PYTHONPATH": str(ROOT / "python")} | (env or {})
        done = subprocess.run(
            [*under, program, *map(str, words)],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert status in (done.returncode, None), done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def command(tmp_path):
    """Run `tilewright` in a scratch folder, and check its exit status."""
    return _runner(ROOT / "build/dev/tilewright", tmp_path)


@pytest.fixture
def python(tmp_path):
    """Run a fresh interpreter in a scratch folder, and check its exit status."""
    return _runner(sys.executable, tmp_path)
