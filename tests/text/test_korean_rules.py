import csv

import pytest

from malgwi.text.subword import transcribe_line, uses_kiwi

ORTHOGRAPHIC_RULE_CASES = {
    "liaison": ("부엌에서 넋을 삶아", "부어케서 넉쓸 살마"),
    "coda neutralization": ("숲", "숩"),
    "nasalisation": ("종로 한국말 입력", "종노 한궁말 림녁"),
    "lateralisation": ("편리 설날", "펼리 설랄"),
    "aspiration": ("축하 괜찮다 잡히다", "추카 괜찬타 자피다"),
    "h deletion": ("좋아 끓여", "조아 끄려"),
    "tensing": ("학교 결정 굶다", "학꾜 결쩡 굼따"),
    "palatalisation": ("같이 붙여 갇혀", "가치 부처 가처"),
    "n insertion": ("십육 명 풀잎", "심늉 명 풀립"),
    "across words": ("밥 먹어 몇 시", "밤 머거 멷 씨"),
    "days of the week": ("목요일", "모교일"),
    "stems in b": ("밟자 밟아", "밥짜 발바"),
}


@pytest.mark.parametrize("morphemes", [False, True])
@pytest.mark.parametrize(("text", "expected"), ORTHOGRAPHIC_RULE_CASES.values(), ids=ORTHOGRAPHIC_RULE_CASES)
def test_rules_determined_by_orthography(text, expected, morphemes):
    assert transcribe_line(text, morphemes=morphemes).surface_form == expected


@pytest.mark.parametrize("morphemes", [False, True])
@pytest.mark.parametrize(
    ("text", "expected"),
    [("값어치", "가버치"), ("값있는", "가빈는"), ("닭칼국수", "닥칼국쑤"), ("진흙쿠키", "진흑쿠키")],
)
def test_coda_clusters_in_compounds(text, expected, morphemes):
    assert transcribe_line(text, morphemes=morphemes).surface_form == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("아기를 안고", "아기르 란꼬"),
        ("참고서", "참고서"),
        ("먹을 밥", "머글 빱"),
        ("물을 부어", "무를 부어"),
        ("밤길", "밤낄"),
        ("한국", "한국"),
        ("준비", "준비"),
        ("알지", "알지"),
        ("판단력", "판단녁"),
        ("볼일", "볼릴"),
    ],
)
def test_rules_determined_by_morphology(text, expected):
    assert transcribe_line(text).surface_form == expected


def test_kiwi_is_used_only_for_korean_and_only_if_enabled():
    assert [uses_kiwi("불 켜"), uses_kiwi("불 켜", morphemes=False), uses_kiwi("lights on")] == [True, False, False]


@pytest.mark.parametrize(("morphemes", "min_accuracy"), [(True, 0.97), (False, 0.88)])
def test_accuracy_on_examples_of_the_standard(corpora, morphemes, min_accuracy):
    with (corpora / "g2p" / "standard.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    surface_forms = [transcribe_line(row["text"], morphemes=morphemes).surface_form.replace(" ", "") for row in rows]
    correct_count = sum(
        actual in row["spoken"].replace(" ", "").split("/") for actual, row in zip(surface_forms, rows, strict=True)
    )
    assert correct_count >= min_accuracy * len(rows)
