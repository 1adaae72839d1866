"""English abbreviations, grouped by the context in which they are expanded. Keys are in lower case, without periods."""

from malgwi.text.tables import parse_list_table

# Not words, so they are expanded in any case and context.
UNAMBIGUOUS = parse_list_table("""
    rd:road blvd:boulevard hwy:highway pkwy:parkway fwy:freeway expy:expressway expwy:expressway tpke:turnpike ln:lane
    cres:crescent hts:heights jct:junction plz:plaza trl:trail rte:route sq:square stn:station ctr:center mtn:mountain
    bldg:building flr:floor rm:room dept:department govt:government intl:international natl:national assn:association
    assoc:associate/association asst:assistant mgr:manager mgmt:management mfg:manufacturing univ:university
    hosp:hospital ltd:limited bros:brothers acct:account amt:amount appt:appointment approx:approximately avg:average
    attn:attention qty:quantity pkg:package msg:message mtg:meeting misc:miscellaneous excl:excluding incl:including
    vs:versus etc:et_cetera jr:junior sr:senior esq:esquire mme:madame mlle:mademoiselle msgr:monsignor sgt:sergeant
    capt:captain cpl:corporal pvt:private cmdr:commander cdr:commander supt:superintendent atty:attorney
    feb:february apr:april jul:july aug:august sep:september sept:september oct:october nov:november dec:december
    tue:tuesday tues:tuesday thu:thursday thur:thursday thurs:thursday fri:friday bdrm:bedroom w/o:without
    aly:alley bch:beach crt:court gdns:gardens hbr:harbor lk:lake mnr:manor rdg:ridge spgs:springs vly:valley
    xing:crossing bsmt:basement ofc:office twp:township cty:county mts:mountains elem:elementary acad:academy
    cmte:committee svc:service svcs:services engr:engineer secy:secretary treas:treasurer drs:doctors lieut:lieutenant
    cllr:councillor pfc:private_first_class agcy:agency mkt:market pymt:payment pmt:payment nbr:number qtr:quarter
    wwi:world_war_one wwii:world_war_two
""")
# Also words or initialisms, so without context they are expanded only if capitalized (Prof) or followed by a period.
# With the context of their group they are expanded in any case, and the expansion ranks first.
TITLES = parse_list_table("""
    st:saint dr:doctor prof:professor mt:mount ft:fort pt:point gen:general gov:governor sen:senator
    rep:representative pres:president rev:reverend hon:honorable col:colonel lt:lieutenant maj:major adm:admiral
    fr:father det:detective insp:inspector amb:ambassador sec:secretary brig:brigadier
    sr:sister bro:brother ste:saint
""")
NAME_SUFFIXES = parse_list_table("""
    st:street dr:drive ave:avenue av:avenue ct:court pl:place cir:circle ter:terrace terr:terrace pk:park cv:cove
    co:company corp:corporation inc:incorporated inst:institute coll:college sch:school lib:library
""")
NUMBER_LABELS = parse_list_table("""
    apt:apartment ste:suite fl:floor rt:route vol:volume ch:chapter/channel chap:chapter fig:figure sec:section
    sect:section ext:extension pg:page pp:pages pt:part ep:episode ver:version ed:edition ref:reference tel:telephone
    lvl:level num:number op:opus para:paragraph est:established eq:equation
""")
MONTHS_AND_WEEKDAYS = parse_list_table(
    "jan:january mar:march jun:june mon:monday wed:wednesday sat:saturday sun:sunday"
)
# Common words or single letters. They are expanded only in context, and keys match exactly.
CONTEXTUAL_NUMBER_LABELS = parse_list_table("No:number No.:number no.:number Nos:numbers Art:article p:page p.:page")
COMPASS_POINTS = parse_list_table("""
    N:north S:south E:east W:west NE:northeast NW:northwest SE:southeast SW:southwest
""")
_OTHER_CAPITALIZED = parse_list_table("""
    temp:temperature max:maximum min:minimum info:information dist:district div:division dir:director
""")
DOTTED = parse_list_table("e.g:for_example i.e:that_is a.k.a:also_known_as")
_COMMON_WORDS = frozenset({"sun", "fig", "ed", "chap", "sect"})


def expand_abbreviation(word: str) -> list[str]:
    """Return the expansions of `word` that hold in any context."""
    key = word.lower().removesuffix(".")
    if key in UNAMBIGUOUS:
        return UNAMBIGUOUS[key]
    if not (word.endswith(".") or (word.istitle() and key not in _COMMON_WORDS)):
        return []
    tables = (NAME_SUFFIXES, TITLES, NUMBER_LABELS, MONTHS_AND_WEEKDAYS, _OTHER_CAPITALIZED)
    return [expansion for table in tables for expansion in table.get(key, ())]


ABBREVIATION_KEYS = frozenset().union(
    UNAMBIGUOUS, TITLES, NAME_SUFFIXES, NUMBER_LABELS, MONTHS_AND_WEEKDAYS, _OTHER_CAPITALIZED
)
