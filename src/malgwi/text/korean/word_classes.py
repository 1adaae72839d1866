"""Morpheme classes that the pronunciation rules need and that neither the orthography nor Kiwi's tags provide."""

# The readings of Chinese characters in common use.
_SINO_KOREAN = frozenset(
    "가각간갈감갑강개객갱거건걸검겁게격견결겸경계고곡곤골공과곽관괄광괘괴굉교구국군굴궁권궐궤귀규균귤극근금급긍기긴길김끽"
    "나낙난날남납낭내냉녀년념녕노녹논농뇌뇨누눌뉴늑능니닉다단달담답당대댁덕도독돈돌동두둔득등"
    "라락란랄람랍랑래랭략량려력련렬렴렵령례로록론롱뢰료룡루류륙륜률륭륵름릉리린림립"
    "마막만말망매맥맹면멸명몌모목몰몽묘무묵문물미민밀박반발방배백번벌범법벽변별병보복본봉부북분불붕비빈빙"
    "사삭산살삼삽상새색생서석선설섬섭성세소속손솔송쇄쇠수숙순술숭슬습승시식신실심십쌍씨"
    "아악안알암압앙애액앵야약양어억언얼엄업여역연열염엽영예오옥온옹와완왈왕왜외요욕용우욱운울웅원월위유육윤율융은을음읍응의"
    "이익인일임입잉자작잔잠잡장재쟁저적전절점접정제조족존졸종좌죄주죽준중즉즐즙증지직진질짐집징"
    "차착찬찰참창채책처척천철첨첩청체초촉촌총촬최추축춘출충췌취측층치칙친칠침칩칭쾌"
    "타탁탄탈탐탑탕태택토통퇴투특파판팔패팽편폄평폐포폭표품풍피필핍"
    "하학한할함합항해핵행향허헌험혁현혈혐협형혜호혹혼홀홍화확환활황회획횡효후훈훼휘휴휼흉흑흔흠흡흥희힐"
)

# The last syllables of verb stems that end in ㄴ or ㅁ.
NASAL_STEMS = frozenset("안신감검남넘담듬뿜삼숨심참품")

# The last syllables of nouns whose coda ㅅ is underlying, not a compound's linking ㅅ (사이시옷).
S_CODA_NOUNS = frozenset("갓것곳낫뜻릇맛멋못붓빗섯엿옷잣짓탓")

# Nouns that tense their first consonant as the head of a compound (ㅅ 전치 명사). After a vowel, spelling
# shows this with ㅅ, as in 바닷가, 고깃국 and 빗소리.
_NATIVE_TENSING_HEADS = """
    가 가게 가락 가루 가마 가죽 가지 감 값 개비 거리 결 고리 골 구경 구멍 구석 국 국물 굽 기둥 기운 길
    달 더미 덩어리 덩이 돈 동네 동이 등 바가지 바구니 바늘 바닥 바람 바퀴 밥 방울 벌레 벌이 병 보따리 볕
    봉우리 부리 불 빚 빛 사람 살 새 소리 속 솔 자국 자락 자루 자리 잔 잠 재주 조각 주머니 줄 줄기 짐 집 짓
"""
NATIVE_TENSING_HEADS = frozenset(_NATIVE_TENSING_HEADS.split())
# Chinese characters that are tense at the end of most words (權, 法), or as suffixes (also 件, 科, 性, 症).
TENSING_CHARACTERS = frozenset("권법")
TENSING_SUFFIXES = frozenset("건과권법성증")
# Suffixes that are spelled like native heads and stay lax: 家, 感, 國, 燈.
LAX_SUFFIXES = frozenset("가감국등")
OPTIONALLY_TENSED = TENSING_SUFFIXES | {"격", "급", "점", "고기"}


def is_sino_korean(syllables: str) -> bool:
    """Whether every syllable is the reading of a Chinese character. Also true for some native words."""
    return _SINO_KOREAN.issuperset(syllables)
