"""Korean counters, by the numeral system that they select."""

import re

_NATIVE_COUNTERS = """
    개 명 시 시간 살 마리 잔 병 그릇 벌 켤레 송이 자루 채 척 통 가지 군데 곳 달 사람 바퀴 번째 째 판 조각 봉지 상자 박스
    컵 칸 곡 끼 줄 알 배 그루 방울 숟가락 스푼 접시 갑 쌍 팩 캔 샷 걸음 글자 자리 차례 마디 모금 봉 포기 다발 묶음 건 표
    정거장 정류장 골목 바닥 문제 문항 문장 문단 단어 과목 타임 가족 식구 커플 종류 종목 품목 항목 색깔 공기 사발 대접
    냄비 국자 숟갈 큰술 작은술 티스푼 주걱 바구니 바가지 봉투 주머니 꾸러미 보루 점포 테이블 좌석 톨 줌 움큼 꼬집 뼘
    토막 덩이 덩어리 도막 개비 가닥 겹 땀 뿌리 롤 가마 가마니 포대 트럭 끼니 나라 발짝 발자국 계단 스쿱 피스 캡슐
    작품 장면 컷 소절 박자 옥타브
"""
_SINO_COUNTERS = """
    년 월 일 분 초 원 도 층 호 회 세 개월 개국 개년 개소 달러 배속 번지 번길 번호 시즌 채널 대대 대륙
    인 인분 주 주일 주년 등 위 급 학년 학기 교시 반 호선 호실 분기 세기 세대 평 박 인치 미터 킬로 센티 밀리 그램 리터
    톤 퍼센트 프로 포인트 페이지 라운드 레벨 유로 배율
"""
# Both systems occur, often with different meanings: 3번 is 삼 번 'number three' or 세 번 'three times'.
_MOSTLY_SINO_COUNTERS = "번 대 단계 쪽 점 단 집 차 차선"
_MOSTLY_NATIVE_COUNTERS = "장 권 편 세트 경기 게임 블록 블럭 코스 구간 팀 가구 그룹 도시"
_AMBIGUOUS_COUNTERS = dict.fromkeys(_MOSTLY_SINO_COUNTERS.split(), False)
_AMBIGUOUS_COUNTERS |= dict.fromkeys(_MOSTLY_NATIVE_COUNTERS.split(), True)
_PREFERS_NATIVE = (
    dict.fromkeys(_NATIVE_COUNTERS.split(), True) | dict.fromkeys(_SINO_COUNTERS.split(), False) | _AMBIGUOUS_COUNTERS
)
COUNTER = re.compile("|".join(sorted(_PREFERS_NATIVE, key=len, reverse=True)))
# A particle or the copula, which follows a bare number in its Sino-Korean form: 3을, 5까지.
PARTICLE = re.compile("[은는이가을를에의도만와과로으요입예야랑나]|부터|까지|보다|처럼|밖에|하고|라[고는면]")


def prefers_native_numeral(counter: str) -> bool:
    return _PREFERS_NATIVE.get(counter, False)


def takes_both_systems(counter: str) -> bool:
    return counter in _AMBIGUOUS_COUNTERS
