import pytest
from word_graphs import enumerate_sentences

from malgwi.grammar import parse_grammar


def enumerate_rule_sentences(body):
    return enumerate_sentences(
        parse_grammar(f"public <a> = {body}; <room> = 거실 | 안방 | 침대; <to> = 에 | 까지;").graph, 4
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<room>에 불", "거실에 불, 안방에 불, 침대에 불"),
        ("(거실|안방){room}에", "거실에, 안방에"),
        ("(거실) 에", "거실 에"),
        ("거실(에|에서) 불", "거실에 불, 거실에서 불"),
        ("거실<to>", "거실에, 거실까지"),
        ("거실[에][만] 불", "거실 불, 거실에 불, 거실만 불, 거실에만 불"),
        ("저 [안][쪽]방", "저 방, 저 안방, 저 쪽방, 저 안쪽방"),
        ("제<number:2-3>장", "제이장, 제삼장"),
        ("(tom|ann)'s", "tom's, ann's"),
        ("(turn|switch)(on)", "turn on, switch on"),
        ("<room>을", "거실을, 안방을, 침대을"),
        ("<room>(을|를|도)", "거실을, 안방을, 침대를, 거실도, 안방도, 침대도"),
        ("거실[이|가]", "거실, 거실이"),
        ("거실 (이|가)", "거실 이, 거실 가"),
        ("(3|TV|2)이/가", "3이, TV가, 2가"),
        ("<number:22-23>은/는", "이십이는, 이십삼은"),
        ("거실 [침대]{x}과/와", "거실과, 거실 침대와"),
        ("<room>이야/야", "거실이야, 안방이야, 침대야"),
        ("<GARBAGE>을/를", "<GARBAGE>을, <GARBAGE>를"),
    ],
)
def test_adjacent_items_are_joined_into_one_word(body, expected):
    assert set(enumerate_rule_sentences(body)) == set(expected.split(", "))


@pytest.mark.parametrize("particle", ["을/를", "를/을", "을(를)", "(을)를", "(을|를)", "(을/를)", " 을/를"])
def test_only_agreeing_particle_is_allowed_with_probability_one(particle):
    assert enumerate_rule_sentences(f"<room>{particle}") == pytest.approx(
        dict.fromkeys(["거실을", "안방을", "침대를"], 1 / 3)
    )


@pytest.mark.parametrize("particle", ["으로/로는", "(으)로는", "으로는/로는"])
def test_ro_follows_rieul(particle):
    assert set(enumerate_rule_sentences(f"<room>{particle}")) == {"거실로는", "안방으로는", "침대로는"}
