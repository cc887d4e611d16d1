import re
import subprocess
import sys
from pathlib import Path

from gateway.cli.reference import all_commands

ROOT = Path(__file__).parents[3]


def test_every_command_has_help_and_an_example_of_itself():
    lacking = [path for path, command in all_commands() if not command.help or path not in (command.epilog or "")]
    assert not lacking


def test_help_lists_every_command_in_a_group_with_the_everyday_ones_first(cli):
    listed = re.findall(
        r"^  ([a-z]+)  ", cli("--help").stdout.partition("Every day:")[2].partition("More:")[0], re.MULTILINE
    )
    assert listed[:3] == ["replay", "setup", "run"]
    assert sorted(listed) == [path.split()[1] for path, _ in all_commands() if path.count(" ") == 1]


def test_the_generated_pages_are_current():
    command = [sys.executable, "-m", "cogapp", "--check", "--diff", "docs/commands.md", "docs/settings.md"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, f"run python3 dev.py docs\n{done.stdout}{done.stderr}"
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert not [path for path, _ in all_commands() if f"- `{path.removeprefix('gateway').strip()}" not in page]
    assert "`keep_rounds` | " in (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")


def test_the_shell_completes_setting_names(cli):
    asked = {"_GATEWAY_COMPLETE": "complete_bash", "COMP_WORDS": "gateway config set keep_r", "COMP_CWORD": "3"}
    assert "keep_rounds" in cli(env=asked).stdout.split()
