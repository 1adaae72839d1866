"""Korean names of unit and currency symbols."""

import re

from malgwi.text.tables import parse_list_table

# A key in lower case matches in any case, unless another key matches exactly.
_UNITS = parse_list_table("""
    %:퍼센트/프로 %p:퍼센트포인트 °c:도/도씨 °f:도 °:도 km:킬로미터/킬로/키로 m:미터 cm:센티미터/센티/센치
    mm:밀리미터/밀리/미리 nm:나노미터/나노 μm:마이크로미터 in:인치 inch:인치 ″:인치 ft:피트 yd:야드 mi:마일 ha:헥타르
    m2:제곱미터/평방미터 km2:제곱킬로미터 cm2:제곱센티미터 m3:세제곱미터/입방미터 cm3:세제곱센티미터
    kg:킬로그램/킬로/키로 g:그램 mg:밀리그램 μg:마이크로그램 t:톤 oz:온스 lb:파운드
    l:리터 ml:밀리리터/밀리/미리 dl:데시리터 cc:씨씨/시시 kcal:킬로칼로리/칼로리 cal:칼로리 kj:킬로줄
    kb:킬로바이트 mb:메가바이트/메가 gb:기가바이트/기가 tb:테라바이트/테라 bps:비피에스
    kbps:킬로비피에스/케이비피에스 mbps:메가비피에스/엠비피에스/메가 gbps:기가비피에스/기가 px:픽셀
    fps:프레임/에프피에스 hz:헤르츠 khz:킬로헤르츠 mhz:메가헤르츠 ghz:기가헤르츠/기가 db:데시벨 rpm:알피엠 ppm:피피엠
    w:와트 kw:킬로와트 mw:메가와트 mW:밀리와트 wh:와트시 kwh:킬로와트시/킬로와트 v:볼트 kv:킬로볼트 mv:밀리볼트
    A:암페어 mA:밀리암페어 mah:밀리암페어시/밀리암페어/밀리암페어아워 Ω:옴 hp:마력 lm:루멘 lx:럭스
    Pa:파스칼 hpa:헥토파스칼 kpa:킬로파스칼 km/h:킬로미터/킬로/키로 m/s:미터/미터퍼세크 mph:마일
    μg/m3:마이크로그램 ms:밀리초 s:초 sec:초 min:분 ¢:센트 usd:달러 krw:원 eur:유로 jpy:엔
""")
CURRENCIES = {"$": "달러", "₩": "원", "€": "유로", "£": "파운드", "¥": "엔", "₹": "루피"}
_UNITS |= {symbol: [name] for symbol, name in CURRENCIES.items()}
_MOSTLY_LITERAL = frozenset("AGST")  # 5G and 3A are names

UNIT = "(?:{})(?![A-Za-z])".format(
    "|".join(
        f"(?i:{re.escape(symbol)})" if symbol.islower() else re.escape(symbol)
        for symbol in sorted(_UNITS, key=len, reverse=True)
    )
)


def verbalize_unit(symbol: str) -> list[str]:
    """Return the names of `symbol`, which matches UNIT, most common first."""
    return _UNITS.get(symbol) or _UNITS[symbol.lower()]


def is_mostly_literal(symbol: str) -> bool:
    """Whether `symbol` after a number is more often read as a letter than as a unit."""
    return symbol in _MOSTLY_LITERAL
