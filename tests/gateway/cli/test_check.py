import json

import pytest

from gateway.skills.catalog import shipped

WRONG = "The cuts come to 40%, so it is 120.00.\n\nPRICE: 120.00\nSTOCK: YES\n"
RIGHT = "First 200 * 0.7 = 140, then 140 * 0.9 = 126.\n\nPRICE: 126.00\nSTOCK: YES\n"
FIELDS = [{"name": "PRICE", "format": "number:2dp", "expected": "126.00"}, {"name": "STOCK"}]
CONTRACT = ("--contract", "contract.json")


@pytest.fixture
def check(cli, tmp_path):
    files = {
        "task.md": "A coat costs 200. Take 30% off, then 10% off what is left. Give PRICE and STOCK.",
        "wrong.md": WRONG,
        "right.md": RIGHT,
        "contract.json": json.dumps({"required_output_fields": FIELDS}, indent=1),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    return lambda command, draft, *rest: cli("check", command, "--task", "task.md", "--draft", draft, *rest)


def test_inspect_gives_evidence_and_position_without_a_contract(check):
    [defect] = json.loads(check("inspect", "wrong.md", "--json").stdout)["defects"]
    assert (defect["detector"], defect["line"], defect["column"]) == ("added-percentages", 1, 32)
    assert "120.00" in defect["evidence"]
    assert "126.00" in defect["detail"]


@pytest.mark.parametrize(
    ("draft", "options", "verdict", "code"),
    [
        ("wrong.md", CONTRACT, "FAILED", 1),
        ("wrong.md", (), "FAILED", 1),
        ("right.md", CONTRACT, "DETERMINISTICALLY VERIFIED", 0),
        ("right.md", (), "UNMEASURED", 0),
    ],
)
def test_verify_leads_with_the_verdict(check, draft, options, verdict, code):
    done = check("verify", draft, *options)
    assert (done.stdout.splitlines()[0], done.returncode) == (verdict, code)


@pytest.mark.parametrize(
    ("opinion", "verdict"),
    [
        ('```json\n{"reason": "It compounds.", "correct": true}\n```', "MODEL-ASSISTED CHECK"),
        ('{"reason": "No stock is given.", "correct": false}', "FAILED"),
        ("Looks fine!", "UNMEASURED"),
    ],
)
def test_a_models_opinion_has_its_own_bucket(check, tmp_path, opinion, verdict):
    (tmp_path / "opinion").write_text(opinion, encoding="utf-8")
    assert json.loads(check("verify", "right.md", "--response-file", "opinion", "--json").stdout)["verdict"] == verdict


def test_a_repair_that_drops_the_draft_is_rejected(check, tmp_path):
    (tmp_path / "long.md").write_text("The coat is warm and well made. " * 5 + "So 2 + 2 = 5.", encoding="utf-8")
    done = check("repair", "long.md", "--command", "echo I give up.")
    assert (done.stdout.splitlines()[0], done.returncode) == ("REPAIR REJECTED: it drops most of the draft", 1)


@pytest.mark.parametrize("command", ["inspect", "verify", "repair"])
def test_each_command_says_what_it_did_not_check(check, tmp_path, command):
    (tmp_path / "task.md").write_text("Price the coat. Keep each line under 9 words.", encoding="utf-8")
    *_, checked, not_checked = check(command, "right.md").stdout.splitlines()
    assert checked.startswith("Checked: ")
    assert "no contract" in not_checked
    assert "under 9 words" in not_checked
    assert "the contract" in json.loads(check(command, "right.md", *CONTRACT, "--json").stdout)["checked"]


def test_a_sound_draft_is_never_sent_to_a_model(check):
    done = check("repair", "right.md", *CONTRACT, "--command", "exit 9")
    assert (done.stdout.splitlines()[0], done.returncode) == ("NO REPAIR NEEDED", 0)


def test_without_a_model_repair_prints_a_prompt_with_the_skill(check, tmp_path):
    prompt = check("repair", "wrong.md").stdout
    assert prompt.startswith("NOT APPLIED")
    assert WRONG in prompt
    assert shipped()["compound-rates"].body in prompt
    assert not list(tmp_path.glob("*repaired*"))


def test_the_prompt_keeps_the_answer_key(check, tmp_path):
    (tmp_path / "guess.md").write_text("PRICE: 1.00\nSTOCK: YES", encoding="utf-8")
    prompt = json.loads(check("repair", "guess.md", *CONTRACT, "--json").stdout)["prompt"]
    assert "PRICE: the value is wrong" in prompt
    assert "126" not in prompt


@pytest.mark.parametrize(
    ("answer", "status"),
    [(RIGHT, "REPAIRED"), (WRONG, "REPAIR REJECTED"), ("PRICE: 126.00", "REPAIR REJECTED")],
)
def test_a_repair_goes_to_a_new_file_and_is_inspected_again(check, tmp_path, answer, status):
    (tmp_path / "answer").write_text(answer, encoding="utf-8")
    done = check("repair", "wrong.md", *CONTRACT, "--response-file", "answer", "--model", "m")
    record = json.loads((tmp_path / "wrong.repaired.md.provenance.json").read_text(encoding="utf-8"))
    assert (record["status"], record["requested_model"], done.returncode) == (status, "m", int(answer != RIGHT))
    assert (tmp_path / "wrong.repaired.md").read_text(encoding="utf-8") == answer
    assert (tmp_path / "wrong.md").read_text(encoding="utf-8-sig") == WRONG


@pytest.mark.parametrize(("options", "cause"), [(("wrong.md", "--force"), "is an input"), (("right.md",), "--force")])
def test_repair_overwrites_nothing_by_accident(check, options, cause):
    done = check("repair", "wrong.md", "--command", "exit 9", "--output", *options)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"), [('{\n"fields": [,]}', "line 2"), ('{"fields": ["A"], "fields": ["B"]}', "given twice")]
)
def test_a_bad_contract_file_names_the_cause(check, tmp_path, text, cause):
    (tmp_path / "contract.json").write_text(text, encoding="utf-8")
    done = check("verify", "right.md", *CONTRACT)
    assert done.returncode == 2
    assert cause in done.stderr
