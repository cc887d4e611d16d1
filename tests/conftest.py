import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home of its own and sees none of the user's settings."""
    for name in [name for name in os.environ if name.startswith("GATEWAY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GATEWAY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def cli(tmp_path):
    """Runs the real `gateway` command in a scratch folder."""

    def run(*arguments, stdin="", env=None):
        command = [sys.executable, "-m", "gateway", *map(str, arguments)]
        environment = os.environ | (env or {})
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", cwd=tmp_path, env=environment, check=False
        )

    return run


@pytest.fixture
def rig(home, monkeypatch):
    """The scripted provider; `rig.start(**settings)` puts a gateway in front of it."""
    from tests.support.rig import Rig

    monkeypatch.setattr("gateway.storage.background._INTERVAL_S", 0.05)  # Tests wait for ledger rows.
    rig = Rig(home)
    yield rig
    rig.close()


@pytest.fixture(params=["chat", "messages", "responses"])
def wire(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(scope="session")
def cluster():
    from tests.support.postgres import Cluster

    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    """Runs a test on each engine. The URL, if there is one, is also the setting of every gateway and command."""
    if request.param == "sqlite":
        return None
    url = request.getfixturevalue("cluster").new_database()
    monkeypatch.setenv("GATEWAY_DATABASE", url)
    return url
