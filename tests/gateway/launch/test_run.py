import json
import os
import signal
import subprocess
import sys

import pytest

from tests.gateway.setup.machine import free_port
from tests.support.rig import hello

CHAT = "{OPENAI_BASE_URL}/chat/completions"
MESSAGES = "{ANTHROPIC_BASE_URL}/v1/messages"
posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")


def configure(home, text):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(text, encoding="utf-8")


def test_any_command_reaches_what_it_would_have_and_configured_keys_stay_out_of_it(launch, home):
    configure(
        home,
        'host = "192.0.2.1"\nport = 1\naccess_key_env = "UNSET"\nupstream = "https://other.example/v1"\n'
        'upstream_key_env = "KEY"\nupstream_model = "other"\n'
        '[upstreams.more]\nurl = "https://more.example/v1"\nkey_env = "UNSET"\n',
    )
    ran = launch("tool", "--mode", "x", posts=[CHAT, MESSAGES], KEY="other-key", OPENAI_API_BASE="https://own.example")
    assert launch.reached == [("own.example/chat/completions", "own-key"), ("api.anthropic.com/v1/messages", "own-key")]
    assert ran.arguments == ["--mode", "x"]
    assert ran.stderr.startswith("gateway: 2 requests. Would have saved")
    assert ran.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("upstream", "reached"),
    [
        ("https://keyed.example/v1/", ("keyed.example/v1/chat/completions", "configured-key")),
        ("named", ("named.example/v1/chat/completions", "configured-key")),
        ("https://plain.example", ("plain.example/v1/chat/completions", "own-key")),
    ],
)
def test_a_configured_key_goes_only_to_its_own_upstream(launch, home, upstream, reached):
    configure(
        home,
        'upstream = "https://keyed.example/v1"\nupstream_key_env = "KEY"\n'
        '[upstreams.named]\nurl = "https://named.example/v1"\nkey_env = "KEY"\n',
    )
    launch("tool", options=["--upstream", upstream], posts=[CHAT], KEY="configured-key")
    assert launch.reached == [reached]


def test_only_the_urls_that_the_command_was_given_are_served(launch):
    ran = launch("tool", posts=["{OPENAI_BASE_URL:.22}/v1/chat/completions", "{ANTHROPIC_BASE_URL}x/v1/messages", CHAT])
    assert ran.statuses == [403, 403, 200]


def test_a_run_serves_no_dashboard(launch):
    assert launch("tool", posts=[("{OPENAI_BASE_URL:.22}/dashboard/sign-in", {}, {"key": "any"})]).statuses == [403]


def test_failures_are_logged_in_the_home_and_an_http_proxy_is_not_used_for_the_gateway(launch, home):
    closed = "http://127.0.0.1:1"
    ran = launch("tool", options=["--upstream", closed], posts=[CHAT], http_proxy=closed, NO_PROXY="a.example")
    assert ran.statuses == [502]
    assert ran.environment["no_proxy"] == "a.example,127.0.0.1"
    assert ran.stderr.count("\n") == 1
    assert "upstream_unreachable" in (home / "run.log").read_text(encoding="utf-8")


def test_a_standing_gateway_is_used_if_it_runs_in_the_wanted_mode_and_passed_by_if_not(launch, rig, home):
    standing = f"{rig.start().url}/v1"
    configure(home, f'port = {rig.url.rpartition(":")[2]}\nupstream = "{rig.upstream}/v1"')
    ran = launch("tool", posts=[CHAT], OPENAI_BASE_URL=standing)
    assert ran.environment["OPENAI_BASE_URL"] == standing
    assert f"Used the standing gateway at {rig.url}. Meanwhile, for all clients: 1 request" in ran.stderr
    launch("tool", options=["--mode", "observe"], posts=[CHAT], OPENAI_BASE_URL=standing)
    configure(home, f'port = {(port := free_port())}\nupstream = "{rig.upstream}/v1"')
    assert launch("tool", posts=[CHAT], OPENAI_BASE_URL=f"http://127.0.0.1:{port}/v1").statuses == [200]
    assert [row.mode for row in rig.rows(3)] == ["intervene", "observe", "observe"]


@posix
def test_status_lists_a_run_for_as_long_as_it_lives(cli, tmp_path):
    def runs():
        return json.loads(cli("status", "--json", "--port", free_port()).stdout)["runs"]

    command = [sys.executable, "-m", "gateway", "run", "--", sys.executable, "-uc", "print('ready'); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.readline()
        assert [(run["pid"], run["folder"], run["mode"]) for run in runs()] == [(process.pid, str(tmp_path), "observe")]
        process.kill()
        process.wait()
        assert runs() == []


def test_the_closing_lines_cover_this_run_and_warn_of_an_outgrown_window(launch, rig, home):
    agent = rig.start().agent("chat").read_files(12)
    tools = [{"type": "function", "function": tool} for tool in agent.tools]
    post = (CHAT, {}, hello("chat", messages=agent.history, tools=tools))
    configure(home, 'mode = "intervene"')
    assert "Resuming" not in launch("tool", posts=[post]).stderr
    saved, warning = launch("tool", posts=[post], GATEWAY_WINDOW="16000").stderr.splitlines()
    assert saved.startswith("gateway: 1 request. Saved")
    assert "outgrown the window of scripted (16,000). Resuming it needs the gateway" in warning
    compacted = agent.history[: -2 * 10]
    later = (CHAT, {}, hello("chat", messages=compacted, tools=tools))
    assert "Resuming" not in launch("tool", posts=[post, later], GATEWAY_WINDOW="16000").stderr


@pytest.mark.parametrize(
    ("program", "code"),
    [
        ("print(input()); exit(7)", 7),
        pytest.param("import os; print(input(), flush=True); os.kill(os.getpid(), 9)", 137, marks=posix),
    ],
)
def test_the_command_has_the_streams_and_gives_the_exit_code(cli, program, code):
    done = cli("run", sys.executable, "-c", program, stdin="typed\n")
    assert (done.returncode, done.stdout) == (code, "typed\n")
    assert done.stderr == "gateway: No request to a model came through the gateway.\n"


@posix
def test_ctrl_c_is_the_commands_and_termination_is_passed_on():
    program = (
        "import signal, time; signal.signal(2, lambda *_: print('interrupted', flush=True));"
        "print('ready', flush=True); time.sleep(60)"
    )
    command = [sys.executable, "-m", "gateway", "run", "--", sys.executable, "-c", program]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        process.terminate()
        assert process.communicate() == ("", "gateway: No request to a model came through the gateway.\n")
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--", "no-such-command"], 127, "no-such-command: command not found"),
        (["--mode", "loud", "--", sys.executable], 2, "setting mode"),
        (["--upstream", "nowhere", "--", sys.executable], 2, "--upstream: give a URL"),
        (["--resume", "resume.md", "--", sys.executable], 2, "--resume cannot know how"),
        (["--resume", "missing", "--", sys.executable], 2, "missing: No such file"),
    ],
)
def test_what_cannot_start_says_why(cli, capsule, arguments, code, message):
    done = cli("run", *arguments)
    assert done.returncode == code
    assert message in done.stderr
    assert "Traceback" not in done.stderr
