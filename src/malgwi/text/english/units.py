"""English names of unit symbols and of the scale suffixes of money."""

import re

from malgwi.text.tables import parse_list_table, parse_table

# * marks the position of the plural suffix. A lower-case key matches in any case, unless another key matches exactly.
_UNITS = parse_list_table("""
    km:kilometer* m:meter*/minute* cm:centimeter* mm:millimeter*/mil* nm:nanometer* μm:micrometer*/micron*
    in:inch* ft:foot* yd:yard* mi:mile* ha:hectare* ac:acre* px:pixel* pt:pint*/point*
    kg:kilogram*/kilo* g:gram* mg:milligram* μg:microgram* mcg:microgram* oz:ounce* lb:pound* t:ton*
    l:liter* ml:milliliter*/mil* cl:centiliter* dl:deciliter* μl:microliter* cc:c._c./cubic_centimeter*
    gal:gallon* qt:quart* tsp:teaspoon* tbsp:tablespoon* tbs:tablespoon* floz:fluid_ounce* doz:dozen pc:piece*
    ns:nanosecond* μs:microsecond* ms:millisecond* s:second* sec:second* min:minute* h:hour* hr:hour* d:day*
    wk:week* mo:month* mth:month* yr:year* y:year*
    mph:mile*_per_hour/mile*_an_hour km/h:kilometer*_per_hour/kilometer*_an_hour kph:kilometer*_per_hour
    kmh:kilometer*_per_hour kt:knot* kn:knot* mpg:mile*_per_gallon rpm:r._p._m./revolution*_per_minute
    bpm:beat*_per_minute fps:frame*_per_second dpi:d._p._i./dot*_per_inch ppm:part*_per_million
    kb:kilobyte* mb:megabyte*/meg* gb:gigabyte*/gig* tb:terabyte* pb:petabyte* Mb:megabit*/megabyte*
    Gb:gigabit*/gigabyte* bps:bit*_per_second kbps:kilobit*_per_second mbps:megabit*_per_second/megabit*
    gbps:gigabit*_per_second/gigabit* mp:megapixel*
    hz:hertz khz:kilohertz/kilo_hertz mhz:megahertz ghz:gigahertz db:decibel*
    w:watt* kw:kilowatt* mw:megawatt* mW:milliwatt* gw:gigawatt* wh:watt_hour* kwh:kilowatt_hour*
    mwh:megawatt_hour* v:volt* kv:kilovolt* mv:millivolt* A:amp*/ampere* mA:milliamp*/milliampere* Ah:amp_hour*
    mah:milliamp_hour*/milliampere_hour* Ω:ohm* kΩ:kilo_ohm* MΩ:mega_ohm* μf:microfarad* hp:horsepower
    J:joule* kj:kilojoule* cal:calorie* kcal:kilocalorie*/calorie* btu:b._t._u. N:newton* Nm:newton_meter*
    Pa:pascal* hpa:hectopascal* kpa:kilopascal* mbar:millibar* atm:atmosphere* psi:p._s._i./pound*_per_square_inch
    mmhg:millimeter*_of_mercury lm:lumen* lx:lux mol:mole* mmol:millimole*
    °:degree* deg:degree* °c:degree*_celsius/degree*/degree*_centigrade °f:degree*_fahrenheit/degree*
    C:degree*_celsius/celsius/cup* c:cent*/cup* F:degree*_fahrenheit/fahrenheit K:kelvin/thousand k:thousand
    M:million/meter* B:billion/byte* bn:billion mn:million
    sqft:square_foot* sqm:square_meter* %:percent pct:percent ‰:per_mille ¢:cent* p:pence ′:foot* ″:inch*
    usd:dollar*/u._s._dollar* eur:euro* gbp:pound* jpy:yen krw:won inr:rupee* cad:canadian_dollar*
    aud:australian_dollar* chf:swiss_franc* cny:yuan $:dollar* €:euro* £:pound* ¥:yen ₩:won ₹:rupee*
""")
_PLURALIZABLE = "lb kg km hr min sec yr wk mo yd pt qt gal tsp tbsp pc kt"  # also written with a final s
_UNITS |= {f"{symbol}s": _UNITS[symbol] for symbol in _PLURALIZABLE.split()}
_UNITS |= {
    f"{symbol}{exponent}": [f"{adjective} {_UNITS[symbol][0]}"]
    for symbol in ("mm", "cm", "m", "km", "in", "ft", "yd", "mi")
    for exponent, adjective in (("2", "square"), ("3", "cubic"))
}
_IRREGULAR_PLURALS = {"foot*": "feet", "inch*": "inches"}
# After a number these are more often a letter or another word than a unit: 5G, 3D, 221B, 1080p, 4K, "5 in a row".
_MOSTLY_LITERAL = frozenset({*"ABCDFGHJKMNSTYcdkpy", "in", "ac", "AC", "PC", "MP", "ha"})

SCALES = parse_table("""
    k:thousand m:million mm:million mn:million mil:million mln:million b:billion bn:billion bil:billion bln:billion
    t:trillion tn:trillion trn:trillion hundred:hundred thousand:thousand million:million billion:billion
    trillion:trillion
""")

_SYMBOL = "|".join(
    f"(?i:{re.escape(symbol)})" if symbol.islower() else re.escape(symbol)
    for symbol in sorted(_UNITS, key=len, reverse=True)
)
UNIT = rf"(?:{_SYMBOL})(?:/(?:{_SYMBOL}))?(?![A-Za-z])"  # a symbol, or a quotient such as mg/dL
SCALE = rf"(?i:{'|'.join(SCALES)})(?![A-Za-z])"


def verbalize_unit(symbol: str, *, is_plural: bool) -> list[str]:
    """Return the names of the unit `symbol`, most common first; empty if it is no unit."""
    names = _UNITS.get(symbol) or _UNITS.get(symbol.lower())
    if names is None:
        numerator, _, denominator = symbol.partition("/")
        if not denominator or "/" in denominator:
            return []
        return [
            f"{numerator_name} per {denominator_name}"
            for numerator_name in verbalize_unit(numerator, is_plural=is_plural)[:1]
            for denominator_name in verbalize_unit(denominator, is_plural=False)[:1]
        ]
    if not is_plural:
        return [name.replace("*", "") for name in names]
    return [" ".join(_IRREGULAR_PLURALS.get(word, word.replace("*", "s")) for word in name.split()) for name in names]


def is_mostly_literal(symbol: str) -> bool:
    """Whether `symbol` after a number is more often read as written than as a unit."""
    return symbol in _MOSTLY_LITERAL
