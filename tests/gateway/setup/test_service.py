"""The service files, read by each platform's own checker where this machine has it. No service is installed."""

import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.setup.service import Launchd, Systemd, own_command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="no service is offered there")

HOME = Path('/data/100% "my" $HOME\\ <é>')
VARIABLES = {"https_proxy": "http://me:p%40$s@proxy.example"}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit_and_reads_odd_names_as_they_are(tmp_path):
    unit = tmp_path / "cortexgate.service"
    unit.write_text(Systemd().file_text(own_command("serve", HOME), VARIABLES), encoding="utf-8")

    def verify(level):
        environment = {"XDG_RUNTIME_DIR": str(tmp_path), "HOME": str(tmp_path), "SYSTEMD_LOG_LEVEL": level}
        command = [shutil.which("systemd-analyze"), "--user", "verify", unit]
        return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)

    assert "cortexgate" not in verify("warning").stderr
    understood = verify("debug").stdout
    assert f"Environment: https_proxy={VARIABLES['https_proxy']}" in understood
    assert r'--home "/data/100% \"my\" \$\$HOME\\ <é>"' in understood


def test_the_agent_is_a_property_list_that_starts_at_login_and_stays_alive(tmp_path):
    text = Launchd(HOME).file_text(own_command("serve", HOME), VARIABLES)
    agent = plistlib.loads(text.encode())
    assert agent["ProgramArguments"][-3:] == ["serve", "--home", str(HOME)]
    assert (agent["RunAtLoad"], agent["KeepAlive"], agent["EnvironmentVariables"]) == (True, True, VARIABLES)
    if shutil.which("plutil"):
        (tmp_path / "agent.plist").write_text(text, encoding="utf-8")
        subprocess.run(["plutil", "-lint", tmp_path / "agent.plist"], check=True)
