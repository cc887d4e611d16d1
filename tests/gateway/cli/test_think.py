import json

TASK = "Plan a team offsite for twelve people in May. It must cost under 4,000 euros. Avoid flights. Provide an agenda."


def test_a_task_is_read_from_words_a_file_or_standard_input(cli, tmp_path):
    (tmp_path / "task.md").write_text(TASK, encoding="utf-8-sig")
    outputs = {cli("think", source, "--json", stdin=TASK).stdout for source in (TASK, "task.md", "-")}
    assert [json.loads(output)["deliverables"] for output in outputs] == [["Provide an agenda."]]


def test_the_prompt_holds_the_whole_task_and_a_program_only_where_one_helps(cli):
    assert cli("think", TASK, "--mode", "prompt").stdout.startswith(f"{TASK}\n\n<task-outline>")
    trivial = cli("think", "Say hello.", "--mode", "prompt")
    assert trivial.stdout == "Say hello.\n"
    assert "trivial" in trivial.stderr


def test_a_mistyped_file_name_is_not_taken_for_the_task(cli):
    done = cli("think", "taks.md")
    assert (done.returncode, done.stdout) == (2, "")
    assert "taks.md" in done.stderr
