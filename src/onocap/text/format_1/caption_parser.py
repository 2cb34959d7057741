"""Version 1 of the caption parser, which labelled a format 1 change classifier's templates."""

import re
from collections.abc import Iterator

from onocap.text.caption_parser import NONE, ChangeLabel, collect_labels, mask_onomatopoeia
from onocap.text.change_cues import MASK, compile_alternatives

_CATEGORY = compile_alternatives(
    non_periodic="non[-_ ]?periodic|aperiodic|irregular|sporadic|非周期|不規則|突発",
    periodic="periodic|周期的|周期音",
    stationary="(?<!non-)stationary|steady(?= )|continuous|(?<!非)定常",
)
_PROPERTY = compile_alternatives(
    level="volume|loudness|level|intensity|amplitude|音量|大きさ|ボリューム",
    pitch="pitch(?:ed)?|frequency|tone|ピッチ|高さ|音程|周波数",
    speed="rhythm|tempo|speed|rate|pace|often|frequent(?:ly)?|リズム|テンポ|速[さ度]|頻度|回数",
    gap="intervals?|periods?|gaps?|cycles?|間隔|周期(?![的音])",
)
_AUDIBLE = "(?:be )?(?:heard|audible|present|there)"
_BECAME = "(?:bec[ao]mes?|got|grew)"
_CUE = compile_alternatives(
    none=r"(?:no|without(?: any)?) (?:\w+ ){0,2}?(?:changes?|differences?)|unchanged|identical"
    r"|the same|nothing|(?:remain|stay)\w* (?:constant|steady)"
    r"|変化[はがも]?(?:な[いしか]|無|あり?ません|見られ)"
    r"|変わ(?:らな|らず|りません|りな)|同じ",
    disappeared=r"disappear\w*|vanish\w*|stop(?:s|ped)?|cease[sd]?|gone"
    r"|(?:went|goes) (?:away|silent)|there (?:is|was) no .{1,60}any ?more"
    rf"|(?:no longer|not) {_AUDIBLE}|no longer|(?:is|was|became) (?:absent|inaudible|silent)"
    r"|(?:fade[sd]|die[sd]) (?:away|out)|removed|lost|消え|消失|(?<![く])[な無]くな|止ま|止ん"
    r"|(?:聞こえ|し)なくな",
    appeared=r"appear(?:s|ed|ing|ance)?(?! to)|emerge[sd]?|occur(?:s|red)?|added|arose|new"
    r"|(?:start(?:s|ed)?|beg[aiu]ns?)(?! to (?:get|become|grow))|(?:now|is|be) (?:heard|audible)"
    r"|became audible|現れ|出現|発生|加わ|追加|[しえり]始め|(?:する|聞こえる|鳴る)ように",
    louder=rf"louder|stronger|amplified|intensifie[sd]|{_BECAME} loud|more intense"
    r"|less quiet|大きく|強く",
    quieter=r"quieter|softer|weaker|fainter|weaken(?:s|ed)?|fade[sd]|less (?:loud|intense)"
    rf"|{_BECAME} (?:quiet|soft|faint)|小さく|弱く|静かに",
    faster=r"faster|quicker|quicken(?:s|ed)?|accelerate[sd]?|(?:sped|speeds|speeded) up"
    rf"|more (?:rapid|quick|frequent|often)(?:ly)?|{_BECAME} fast|[速早](?:く|ま)",
    slower=rf"slower|slow(?:s|ed)(?: down)?|decelerate[sd]?|more slowly|{_BECAME} slow"
    r"|less (?:frequent|often)(?:ly)?|遅く|ゆっくり",
    high=rf"higher|shriller|sharper|{_BECAME} high|r[io]ses?|risen|rising|raised"
    r"|low\S* (?:\w+ )?to (?:a )?high|高く|上が|上昇",
    low=rf"lower(?:ed)?|deeper|deepened|{_BECAME} low|high\S* (?:\w+ )?to (?:a )?low"
    r"|低く|下が|低下",
    more=r"increas\w+|(?:went|goes|gone|turned) up|greater|larger|bigger|増[えし加大]",
    less=r"decreas\w+|reduc\w+|drop(?:s|ped|ping)?|f[ae]ll(?:s|en|ing)?|(?:went|goes|turned) down"
    r"|smaller|diminish\w*|減[っり少]",
    longer="longer|lengthened|長く|広が",
    shorter="shorter|shortened|短く|狭[くま]",
    changed=r"chang(?:e[sd]?|ing)|(?:turn(?:s|ed)?|transformed) (?:in)?to|replace[sd]"
    r"|switche[sd]|different|(?:became|becomes)(?= (?:an? |the )?@)"
    r"|変わ|変化|(?:(?<=@)|(?<=@音)|(?<=いう音))にな",
)
# Direction-only cue -> property -> change.
_UNSPECIFIED = "unnamed"
_INCREASES = {"level": "louder", "pitch": "higher", "speed": "faster", "gap": "slower"}
_DECREASES = {"level": "quieter", "pitch": "lower", "speed": "slower", "gap": "faster"}
_DIRECTIONS = {
    "high": {_UNSPECIFIED: "higher", **_INCREASES},
    "low": {_UNSPECIFIED: "lower", **_DECREASES},
    "more": {_UNSPECIFIED: "louder", **_INCREASES},
    "less": {_UNSPECIFIED: "quieter", **_DECREASES},
    "longer": {"gap": "slower", "speed": "slower"},
    "shorter": {"gap": "faster", "speed": "faster"},
}
_SENTENCE_END = re.compile(r"[;!?。]|\.(?!\d)")
_CLAUSE_END = re.compile(r"[,、]|\b(?:and|but|while|whereas|then|although)\b|(?<=たが)")
_NEGATION_BEFORE = re.compile(r"\b(?:not|no|nothing|never|neither|nor|without)\b")
_NEGATION_AFTER = re.compile("[ぁ-ゖ]{0,6}?(?:な[いか]|ません|ず)")
# Any other cue has precedence over these: "a new sound got louder", "it occurs less often".
_WEAK_CUE = re.compile("new|occur.*|start.*|beg.ns?|(now|is|be) (heard|audible)")


def parse_change_labels(caption: str) -> list[ChangeLabel]:
    text, words = mask_onomatopoeia(caption)
    return collect_labels(_split_clauses(text), words, _CATEGORY, _parse_clause)


def _split_clauses(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        clause = ""
        for part in _CLAUSE_END.split(sentence):
            clause += part + " "
            if _CUE.search(clause):
                yield clause
                clause = ""
        yield clause


def _parse_clause(clause: str) -> Iterator[str]:
    cues = list(_CUE.finditer(clause))
    cues = [cue for cue in cues if not _WEAK_CUE.fullmatch(cue[0])] or cues
    if clause.count(MASK) < 2:
        cues = [cue for cue in cues if cue.lastgroup != "changed"] or cues
    for cue in cues:
        name, before, after = cue.lastgroup or NONE, clause[: cue.start()], clause[cue.end() :]
        if _NEGATION_BEFORE.search(before) or (name != NONE and _NEGATION_AFTER.match(after)):
            yield "changed" if cue[0] in ("the same", "identical") else NONE
        elif change_by_property := _DIRECTIONS.get(name):
            matches = list(_PROPERTY.finditer(clause))
            if len(cues) > 1:
                matches.sort(key=lambda m: max(m.start() - cue.end(), cue.start() - m.end()))
                del matches[1:]
            properties = [match.lastgroup for match in matches] or [_UNSPECIFIED]
            yield from (change_by_property[key] for key in properties if key in change_by_property)
        else:
            yield name
