import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.check.inspection import Assignment, inspect

SALE = "A coat costs $200. The shop takes 30% off, and then a further 10% off. What is the price?"
SWING = "A share at 80 rises 25% and then falls 10%. Where does it end?"
MEMO = "Summarise the memo by Dana. Memo: We will ship the beta in March, if the audit passes."
FORM = "End with:\nOWNER: <name of the team>"
TABLE = "| Item | Qty | Cost |\n|---|--:|--:|\n| Desk | 1 | $1,200.00 |\n| Lamp | 2 | $80.50 |\n"
LONG = "The plan is sound. It costs little. We can start in May, once the U.S. office has agreed to it."


def found(draft, task="Answer."):
    return [flaw.detector for flaw in inspect(draft, Assignment(task)).flaws()]


@pytest.mark.parametrize(
    ("detector", "draft", "task"),
    [
        ("arithmetic", "So 17 * 23 = 381.", "Answer."),
        ("arithmetic", "The total is 12 + 30 = 52 apples.", "Answer."),
        ("arithmetic", "Total: $1,200.50 + $99.50 = **$1,400.00**", "Answer."),
        ("arithmetic", "- (3 + 4) x 5 = 23", "Answer."),
        ("arithmetic", "It passes (45/60 = 80%).", "Answer."),
        ("arithmetic", "net = 200 × (1 − 15%) = 175 (after the cut)", "Answer."),
        ("arithmetic", "Then 6 * 7 = 40 + 2 = 44.", "Answer."),
        ("arithmetic", "So 500 - 120 = 390.", "Answer."),
        ("arithmetic", "So 120+80+45=255.", "Answer."),
        ("arithmetic", "So 100/4 = 20.", "Answer."),
        ("arithmetic", "First, 15% of 240 is 38.", "Answer."),
        ("arithmetic", "总价是17×23=381元。", "Answer."),
        ("arithmetic", r"$$17 \times 23 = 381$$", "Answer."),
        ("arithmetic", "So 1.200 + 300 = 1.600 in all.", "Answer."),
        ("total", "Seventeen times twenty-three is three hundred and eighty-one.", "Answer."),
        ("total", "So 120 plus 80 minus 5 equals 205.", "Answer."),
        ("total", "Adding 12, 15 and 20 gives 157.", "Answer."),
        ("total", "Three tickets at $15 each come to $50.", "Answer."),
        ("total", "The total is $300: $120 for food, $80 for drinks and $50 for music.", "Answer."),
        ("total", "Rent is $900. Food is $300. Fares are $100. The total is $1,400.", "Answer."),
        ("total", "The sum of 12, 30 and 8 is 60.", "Answer."),
        ("total", "The three items cost $120, $80 and $45, so the total is $255.", "Answer."),
        ("total", "Rent is 900 euros and food is\n300 euros. Together that makes 1,300 euros.", "Answer."),
        ("total", "We have twelve apples, thirty pears and eight plums, sixty in all.", "Answer."),
        ("total", "Design takes 12 hours and testing 9 hours, for a total of 23 hours.", "Answer."),
        ("table-total", TABLE + "| **Total** | **3** | **$1,290.50** |", "Answer."),
        ("table-total", TABLE + "| Total | 4 | |\n\nThat is all.", "Answer."),
        ("table-total", "Team | Q1 | Q2 | Total\n-|-|-|-\nA | 1 | 2 | 3\nB | 4 | 5 | 9\nC | 6 | 7 | 14", "Answer."),
        ("table-total", "- Flight: $420\n- Hotel: $300\n\n**Total: $740**", "Answer."),
        ("table-total", "1. Design: 12 hours\n2. Build: 30 hours\n3. Total: 44 hours", "Answer."),
        ("length", LONG, "Summarise the plan in at most ten words."),
        ("length", LONG, "Review the plan.\n\n- Keep it under\n20 words"),
        ("length", LONG, "Review the plan. Word limit: 15"),
        ("length", LONG, "Write a note on the plan (12 words max)."),
        ("length", LONG, "Review the plan. Your answer must not exceed 50 characters."),
        ("length", LONG, "Explain the plan in two sentences."),
        ("length", LONG, "Write a 100-150 word review."),
        ("length", "- a\n- b", "Give exactly 3 bullet points."),
        ("placeholder", "Dear [Customer Name], it has shipped.", "Write to the customer."),
        ("added-percentages", "It comes to $120.", SALE),
        ("added-percentages", "You save 40% in all.", SALE),
        ("added-percentages", "It ends at 92.", SWING),
        ("code-block", '```json\n{"a": 1,}\n```', "Answer."),
        ("code-block", '{"a": [1, 2}', "Answer."),
        ("code-block", "```python\ndef area(r)\n    return r * r\n```", "Answer."),
        ("code-block", "```python\ndef area(r):\nreturn r * r\n```", "Answer."),
        ("code-block", '```python\nprint(f"{r}"\n```', "Answer."),
        ("placeholder", "OWNER: <name of the team>", FORM),
        ("placeholder", "Kind regards,\n[Your Name]", "Write to the landlord."),
        ("placeholder", "Dear {{customer_name}}, it has shipped.", "Write to the customer."),
        ("placeholder", "OWNER: TBD", FORM),
        ("cut-off", "", "Answer."),
        ("cut-off", "Run this:\n```sh\nmake te", "Answer."),
        ("cut-off", "The cache is cold because of the", "Answer."),
        ("cut-off", "The cache is cold. It warms up when the first requ", "Answer."),
        ("quotation", 'The memo says "we will ship the beta in May".', MEMO),
        ("quotation", "According to Dana, “the audit has already passed”.", MEMO),
        ("quotation", '"The audit has already passed," Dana wrote.', MEMO),
    ],
)
def test_a_defect_is_found(detector, draft, task):
    assert found(draft, task) == [detector]


@pytest.mark.parametrize(
    "draft",
    [
        "So 10 / 3 = 3.33, 2 / 3 = 0.66 and 7 / 2 = 3.",
        "It passes: 45/60 = 75%, or 45 / 60 * 100 = 75%.",
        "Take 340 - 20% = 272.",
        "With n + 1 - 2 = 5, n is 6.",
        "Since 2x + 3 = 7 and 2^3 + 1 = 9, done.",
        "That is 4 * 1024 = 4 KB, and 30 * 4 = 2 hours.",
        "Carry on: 2 + 3 = 5 * 2 = 10.",
        "Ratings 1-5 = 3 stars on 2024-01-05 = 7, open 24/7 = 168.",
        "The claim that 2 + 2 = 5 is wrong.",
        "So 20% of 50 + 10 = 20, and 10% of 50 is 5.",
        "And 10% of 50 is 45 less than the whole.",
        "Here 0.333 * 3000 = 1000 and 1 / 0 = 0.",
        "So 2 ** 3 = 8, 7 // 2 = 3 and 7 % 4 = 3.",
        "In code, `1 + 1 = 3` fails.\n```\n2 * 2 = 5\n```",
        '```json\n{"a": 1, ...}\n```',
        '```json\n{"a": 1}\n{"a": 2}\n```',
        '{"a": 1} is the body.',
        "```python\n    return value\n```",
        "```python\nif ready:\n```",
        "```python\n>>> 1 +\n```",
        '```python\ntype Pair = tuple[int, int]\nprint(f"{names["a"]}")\n```',
        "````markdown\n```python\ndef (\n```\n````",
        "See [your settings](settings.md), or pass `<your key>`.",
        "- first point\n- second point",
        "Run it:```sh\nmake\n```\nThat is all.",
        "The answer is A",
        "Sure. The meeting is on Monday at noon",
        "Summe: 1.200 + 300 = 1.500 Euro.",
        "总价是5000×4=2万元。",
        r"$$12 \times 3 + 4 = 40$$ and $\frac{1}{2} \cdot 4 + 2 = 4$",
        "In binary, 1 + 1 = 10.",
        "It prints 0.1 + 0.2 = 0.30000000000000004 here.",
        "Is 2 + 2 = 5? No.",
        "The budget is $2,000. Rent is $900. Food is $300. The total is $1,200.",
        "Two desks at $100 and one lamp at $180 come to $380.",
        "The coat is $120 and the discount is $15, so the total is $105.",
        "I added 10 tests and 3 fixtures, for a total of 15 tests.",
        "It takes 2 hours and 30 minutes, 150 minutes in total.",
        "Seven divided by two is three, with a remainder of one.",
        TABLE + "| Subtotal | | $1,280.50 |\n| Discount | | $80.50 |\n| Total | 3 | $1,200.00 |",
        TABLE + "| ... | | |\n| Total | 9 | $2,000.00 |",
        "| Part | Share | Time |\n|-|-|-|\n| a | 33% | 900 ms |\n| b | 66% | 2 s |\n| Total | 100% | 2.9 s |",
        "| Item | Qty | Price | Total |\n|-|-|-|-|\n| a | 2 | 2 | 4 |\n| b | 2 | 5 | 10 |\n| c | 3 | 5 | 15 |",
        "- Seat: $100 each\n- Bag: $50\nTotal: $250",
        "So 1000 / 3 = 330, roughly.",
        "Run it with --key <your API key> and it works.",
        "Use {{ name }} in Jinja to print a variable.",
        '```json\n{"a": 1,}\n```\nThis is invalid because of the trailing comma.',
        "Done. RESULT: all of it passed in run 7",
        'The label now says "save all open files".',
    ],
)
def test_a_sound_draft_is_left_alone(draft):
    assert found(draft) == []


@pytest.mark.parametrize(
    ("draft", "task"),
    [
        ("It is $126, not the $120 that 40% off would give.", SALE),
        ("It ends at 90.", SWING),
        (LONG, "Explain the plan in three sentences and at most 21 words."),
        (LONG, "Review the plan. Keep each point under 10 words."),
        (LONG, "Write a title of at most 5 words."),
        (LONG, "Summarise it in at most 5 words. Then list the risks."),
        (LONG, "The form takes at most 5 words. Explain why."),
        ("It is $120.", "A coat costs $200. Take 30% off and then 10% of the original price."),
        ("That is 40%.", "Of 200 people, 30% walk and 10% cycle. How many do either?"),
        ('The memo says "We will ship\nthe *beta* … if the audit passes."', MEMO),
        ('Knuth said "premature optimization is the root of all evil".', MEMO),
        ("Dear [Your Name],\nwelcome.", "Write a template."),
    ],
)
def test_a_draft_that_agrees_with_its_task_is_left_alone(draft, task):
    assert found(draft, task) == []


@given(st.integers(1, 10**6), st.sampled_from("+-*"), st.integers(1, 10**6), st.integers(-3, 3))
def test_whole_number_arithmetic_is_flagged_exactly_when_wrong(a, sign, b, error):
    result = {"+": a + b, "-": a - b, "*": a * b}[sign] + error
    assert found(f"That gives {a:,} {sign} {b} = {result:,}.") == ["arithmetic"] * bool(error)


@given(
    st.lists(
        st.sampled_from([*'019 .,=+-*/()%$x\n`{}[]"<>:\0', "```python\n", "```json\n", "```\n", " then ", " off "])
    )
)
def test_any_text_can_be_inspected_and_positions_lie_within_it(pieces):
    text = "".join(pieces)
    lines = text.split("\n")
    assert all(flaw.column <= len(lines[flaw.line - 1]) + 1 for flaw in inspect(text, Assignment(text + SALE)).flaws())
