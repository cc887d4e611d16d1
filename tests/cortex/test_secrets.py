import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortex.text.secrets import MASK, mask_secrets

BODY = "Zq7" * 12


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("use {} for now", f"sk-ant-api03-{BODY}"),
        ("({})", f"ghp_{BODY}"),
        ("id {}.", "AKIA" + "Q7" * 8),
        ("cookie: {}", f"eyJ{BODY}.{BODY}.{BODY}"),
        ("Authorization: Bearer {}", BODY),
        ("postgres://app:{}@db/main", "p@ss-word"),
        ("export DB_PASSWORD={} && run", "swordfish"),
        ('{{"apiKey": "{}"}}', "abcdefghij"),
        ('password = "{}"', "correct horse battery"),
        ("my password is {} ok", "hunter2"),
        ("the secret token={}", "abc123"),
        ("AWS_SECRET_ACCESS_KEY: {}", f"{BODY}/x+y"),
        ("export STRIPE_KEY={}", BODY),
        ("SECRET_KEY_BASE={}", BODY),
        ("https://example.org/v1?key={}&q=1", BODY),
        ("https://example.org/blob?sv=1&sig={}", f"{BODY}%3D"),
        ("https://{}@example.org/repo", BODY),
        ("postgres://app:{}@db/main", "pa/ss12"),
        ("PGPASSWORD={} psql", "SWORDFISH"),
        ("password: {}", "$uperS3cret!"),
        ("password={}&user=me", "Tr0ub&dor3"),
        ('password: "{}"', "it's a long one"),
        ('password      = "{}"', "Summer2024"),
        ('password: str = "{}"', "Summer2024"),
        ('os.environ["API_KEY"] = "{}"', "abcdefghij"),
        ("Server=db;Uid=sa;Pwd={};", "Summer2024"),
        ("**Password:** {}", "Summer2024"),
        ("<password>{}</password>", "Summer2024"),
        ("The password for the staging db is {} today", "Summer2024!"),
        ("Пароль от склада: {}", "Zima2024x"),
        ("пароль: {}", "Zima2024!"),
        ("数据库密码是{}，别忘了", "Abc12345"),
        ("密码：{}。", "Abc12345"),
        ("Cookie: {}", "sessionid=abc123; theme=dark"),
        ("docker login -u me -p {} example.org", "letmein"),
        ("redis-cli -a {} ping", "letmein"),
        ("aws_secret_access_key = {}", f"/{BODY}abc"),
        ("deploy --token {} now", BODY),
        ("curl -s -u admin:{} localhost", "letmein"),
        ("before\n{}\nafter", f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_secret_is_masked_and_its_surroundings_stay(template, secret):
    assert mask_secrets(template.format(secret)) == template.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "task-level-configuration-of-the-risk-assessment and sk-learn-compatible-estimators",
        "max_tokens=4096, token: string, the password is wrong",
        "token = read_token(path); password = os.environ['PW']; API_KEY=$API_KEY",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b at https://example.org:8443/a",
        'cache_key = "user_profile_v2", primary_key=True, key: TestParseMappingWithRefs2',
        "PWD=/home/me/app, token=$token, password: DB_PASSWORD, the password hash is sha256",
        "http://localhost:5173/@vite/client and ssh://git@example.org/repo",
        "Basic authentication-and-authorisation uses a bearer token",
    ],
)
def test_ordinary_text_survives(text):
    assert mask_secrets(text) == text


@given(st.text(), st.text())
def test_a_token_is_masked_whatever_lines_surround_it(before, after):
    assert BODY not in mask_secrets(f"{before}\nghp_{BODY}\n{after}")
