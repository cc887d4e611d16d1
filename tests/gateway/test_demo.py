import json
import re


def test_the_demo_folds_recalls_and_reports_what_its_ledger_holds(cli, tmp_path):
    done = cli("demo", "--home", "kept", env={"GATEWAY_ACCESS_KEY": "unrelated", "GATEWAY_MODE": "observe"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "scripted" in done.stdout
    assert "a fold took the prompt" in done.stdout
    pointer, answer = re.search(r"recall_context for (rc_\w+);.*\nModel: ([^\n]+)", done.stdout, re.DOTALL).groups()
    assert cli("recall", pointer, "--home", "kept").stdout.startswith(answer)
    report = json.loads(cli("report", "--json", "--home", "kept").stdout)
    assert report["bill_saved"] > 0
    assert f"{report['bill_saved']:.1%}" in done.stdout


def test_the_demo_keeps_out_of_a_home_in_use(cli, tmp_path):
    (tmp_path / "config.toml").touch()
    done = cli("demo", "--home", tmp_path)
    assert (done.returncode, "not empty" in done.stderr) == (2, True)
