import pytest

from scripts.generate_log import generate
from tests.monitoring.runs import Run, write_evaluation, write_tricky


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


@pytest.fixture
def tricky(run):
    write_tricky(run)
    return run


@pytest.fixture
def evaluation(run):
    write_evaluation(run)
    return run


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A run folder with 22 retained tasks, and some still open. Tests only read it."""
    return generate(tmp_path_factory.mktemp("simulated") / "run", tasks=22)
