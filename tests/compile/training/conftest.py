import pytest

from millside_compile.tables import read_table
from millside_sim.plants.history import make_plant, write_history


def simulated(tmp_path_factory, kind, coils):
    path = tmp_path_factory.mktemp(kind) / "history.csv"
    write_history(make_plant(kind, 3), coils, path)
    return path


@pytest.fixture(scope="session")
def mill_file(tmp_path_factory):
    return simulated(tmp_path_factory, "hsm", 1500)


@pytest.fixture(scope="session")
def heater_file(tmp_path_factory):
    return simulated(tmp_path_factory, "cgl", 1500)


@pytest.fixture(scope="session")
def mill_table(mill_file):
    return read_table([mill_file])


@pytest.fixture(scope="session")
def heater_table(heater_file):
    return read_table([heater_file])
