import pytest

from cortex.text.ranking import TermIndex, rank
from cortex.text.terms import terms

OTHERS = ["The weather was fine.", "今天天气很好。", "Погода была хорошая.", "อากาศดีมาก"]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("What did she buy?", "I bought shoes."),
        ("camped", "We went CAMPING!"),
        ("retry count", "set maxRetryCount"),
        ("retries", "Retrying now"),
        ("tried", "Try again"),
        ("CI", "the ci.yml file"),
        ("pool size", "POOL_SIZE=4"),
        ("数据库端口是多少", "我们的数据库使用5432端口"),
        ("会議はいつ", "明日の会議は三時です"),
        ("ฐานข้อมูล", "เราใช้ฐานข้อมูลใหม่"),
        ("서버는 어디", "서버가 서울에 있다"),
        ("Где книги?", "Я купил книгу"),
        ("cafe", "un cafe\u0301 noir"),
        ("किताब", "मेरी किताबें"),
        ("api", "ＡＰＩ的文档"),
    ],
)
def test_a_query_finds_other_forms_of_its_words(query, text):
    best, *others = rank(query, [text, *OTHERS])
    assert best > max(others)
    index = TermIndex([terms(each) for each in (text, *OTHERS)])
    best, *others = index.scores(index.weights(terms(query)))
    assert best > max(others)


def test_a_rare_term_outweighs_a_common_one():
    scores = rank("server zebra", ["server", "zebra", "server", "other"])
    assert scores[1] > scores[0] > scores[3] == 0


def test_nothing_to_rank():
    assert rank("x", []) == []
    assert rank("...", ["", "the"]) == [0, 0]
    assert terms("\ud800 ... " + "x" * 500) == []
