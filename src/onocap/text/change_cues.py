"""The lexicon of the caption parser: regular expressions over lower-case, masked captions."""

import re

from onocap.text.templates import REVERSED

MASK = "@"  # replaces each onomatopoeia


def compile_alternatives(**patterns: str) -> re.Pattern[str]:
    """Compile an alternation of named groups that never starts or ends inside an English word."""
    groups = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
    return re.compile(f"(?:(?<![a-z])|(?![a-z]))(?:{groups})(?:(?![a-z])|(?<![a-z]))")


CATEGORY = compile_alternatives(
    non_periodic="non[-_‐‑– ]?periodic|aperiodic|irregular|sporadic|非周期|不規則|突発",
    periodic="periodic|周期的|周期音|^周期$",
    stationary="(?<!non-)stationary|steady(?= )|continuous|(?<!非)定常",
)

_PLURAL = r"(?!(?:is|was|has|as|its|this)\b)[a-z]+(?<![su])s\b"
PROPERTY = compile_alternatives(
    level="volume|loudness|levels?|intensity|amplitude|gain|db|decibels?|音量|大きさ|ボリューム",
    speed="rhythm|tempo|speed|rate|pace|often|frequent(?:ly)?|number|count|repetitions|rpm|bpm"
    rf"|(?:amount|frequency)(?= of (?:\S+ ){{0,2}}{_PLURAL})|per (?:second|minute)"
    "|リズム|テンポ|速[さ度]|頻度|回数|の数",
    # Not in "the high-pitched hum increased", where it only identifies the sound.
    pitch="(?<!high[- ])(?<!low[- ])(?:pitch(?:ed)?|frequency|tone(?! down))|k?hz|hertz|octaves?"
    "|semitones?|ピッチ|高さ|音程|周波数",
    gap="intervals?|periods?|gaps?|cycles?|pauses?|spacing|(?:time|silence)s? between|every|apart"
    "|間隔|周期(?![的音])",
)
_PROPERTY = re.sub(r"\?P<\w+>", "?:", PROPERTY.pattern)
_SOUND = (
    "(?:sound|noise|tone|note|hum|buzz|whine|whir|rattle|hiss|click|knock|tick|beep|squeak|squeal"
    "|rumble|drone|whistle|roar|bang|thump|tap|clank|clatter|grind|scrape|chirp|ring)"
    "(?:e?s|[mpr]?ing)?|(?:rattl|whin|rumbl|dron|whistl|scrap)ing"
)
_FILLER = r"(?:has|have|had|is|was|are|were|been|did|does|not|also|now|then|\w+ly)"
# The text before a verb whose subject is a sound or a property, and after one whose object is.
ACOUSTIC_SUBJECT = re.compile(rf"(?:^\W*it|{MASK}|\b(?:{_SOUND})|{_PROPERTY})(?: {_FILLER})* ?$")
ACOUSTIC_OBJECT = re.compile(
    rf"(?: \w+ly)?(?: in| of| the| its| by(?: about)? \S+| to [\d.]+)? ?{_PROPERTY}"
)

_ADJECTIVES = {
    "louder": "loud(?:ly)?|intense|strong|noisy|prominent|pronounced|noticeable|powerful",
    "quieter": "quiet(?:ly)?|soft(?:ly)?|faint|weak|subdued",
    "higher": "high[- ]pitched|shrill",
    "lower": "low[- ]pitched|deep",
    "faster": "fast|quick(?:ly)?|rapid(?:ly)?|frequent(?:ly)?|often|numerous|many",
    "slower": "slow(?:ly)?|rare(?:ly)?|infrequent(?:ly)?|sparse|seldom|few",
    "high": "high",
    "low": "low",
}
_DEGREE = "(?:(?:very|quite|much|too|really|rather|nearly|so) )?"
_BECAME = "(?:bec[ao]mes?|got|gotten|gets?|grew|grown|grows?|turned)"
_MORE = rf"(?:more|(?:twice|\w{{1,9}} times) as|(?:{_BECAME}|now|now is|now sounds) ?{_DEGREE})"
_LESS = rf"(?:less|half as|not (?:\w+ ){{0,2}}(?:as|so)|no longer(?: sounds)? ?{_DEGREE}(?:as)?)"
_ANY_MORE = r"any ?(?:more|longer)"


def _get_comparison_pattern(change: str) -> str:
    """Return the pattern of "more ADJECTIVE" and of "less ANTONYM" for `change`."""
    antonyms = _ADJECTIVES[(REVERSED | {"high": "low", "low": "high"})[change]]
    return (
        rf"{_MORE} ?(?<= )(?:{_ADJECTIVES[change]})(?![- ]pitched)(?<!now many)"
        rf"|{_LESS} ?(?<= )(?:{antonyms})(?![- ]pitched)|not {_DEGREE}(?:{antonyms}) {_ANY_MORE}"
        rf"|from (?:an? )?(?:{antonyms})\S* (?:\w+ )?to (?:an? )?(?:{_ADJECTIVES[change]})"
    )


NUMBERS = {
    **{word: value for value, word in enumerate(["once", "twice"], 1)},
    **{word: value for value, word in enumerate(["one", "two", "three", "four", "five"], 1)},
    **{word: value for value, word in enumerate(["six", "seven", "eight", "nine", "ten"], 6)},
}
NUMBER = re.compile(rf"(?:(?<![\w.])(-?\d+(?:[.,]\d+)*)( ?khz)?|\b({'|'.join(NUMBERS)})\b)")
_NUMBER = rf"(?:-?\d[\d.,]{{0,9}}(?: ?k?hz|db)?|{'|'.join(NUMBERS)})"
_AUDIBLE = "(?:be )?(?:heard|hear|audible|present|there|detectable)"
_SILENT = "(?:absent|inaudible|silent|missing|muted)"
_CLIP = "(?:clip|recording|audio|sample|file|one|sound)"
_REFERENCE = "(?:first|earlier|original|previous|former|old|reference|normal|before)"
_QUERY = "(?:second|later|latter|new|after|query)"
_ANY_ADJECTIVE = "|".join(_ADJECTIVES.values())
_NOT_A_NOUN = "than|as|and|or|now|in|of|to|by|before|overall|this|here"

# Group name -> a change, or a key of DIRECTIONS. The leftmost match wins, then the first group.
CUE = compile_alternatives(
    none=r"(?:no|without(?: any)?) (?:\w+ ){0,2}?(?:changes?|differences?)|unchanged|identical"
    r"|the same(?! time)|^\W*same|nothing|(?:remain|stay)\w* (?:constant|steady|as)"
    r"|indistinguishable|unaltered|(?:sounds?|are) (?:very )?(?:alike|similar)"
    rf"|(?:hardly|barely) (?:any )?(?:chang|differ)\w*|still {_AUDIBLE}"
    rf"|(?:(?:is|are|just|about) as|equally) (?:{_ANY_ADJECTIVE})"
    r"|変化[はがも]?(?:な[いしか]|無|あり?ません|見られ)|違い[はがも]?(?:な[いし]|ありません)"
    r"|変わ(?:らな|らず|りません|りな)|同じ",
    louder=rf"{_get_comparison_pattern('louder')}|louder|stronger|noisier|amplified|boosted"
    r"|intensifie[sd]|swell(?:s|ed)|strengthen(?:s|ed)|more audible|easier to hear|大きく|強く",
    quieter=rf"{_get_comparison_pattern('quieter')}|quieter|softer|weaker|fainter|attenuated"
    r"|(?:weaken|soften|quieten)(?:s|ed)?|fade[sd](?! (?:away|out|in)\b)|die[sd] down"
    r"|less audible|harder to hear|小さく|弱く|静かに",
    higher=rf"{_get_comparison_pattern('higher')}|shriller|sharper|pitched up",
    lower=rf"{_get_comparison_pattern('lower')}|deeper|deepen(?:s|ed)|pitched down",
    faster=rf"{_get_comparison_pattern('faster')}|faster|quicker|quicken(?:s|ed)?|accelerate[sd]?"
    r"|(?:sped|speeds|speeded|speeding) up|closer together|denser"
    rf"|(?<!no )(?<!\bany )more(?= (?:of )?(?:(?!(?:{_NOT_A_NOUN})\b)\S+ ){{0,2}}{_PLURAL})"
    r"|[速早](?:く|ま)|多く",
    slower=rf"{_get_comparison_pattern('slower')}|slower|slow(?:s|ed|ing)(?: down)?|decelerate[sd]?"
    r"|fewer|rarer|sparser|f[au]rther apart|more (?:spaced|spread) out"
    rf"|less(?= (?:of )?(?:(?!(?:{_NOT_A_NOUN})\b)\S+ ){{0,2}}{_PLURAL})|遅く|ゆっくり|少なく",
    high=rf"{_get_comparison_pattern('high')}|higher|r[io]ses?|risen|rising|raised|climb(?:s|ed)"
    r"|高く|上が|上昇",
    low=rf"{_get_comparison_pattern('low')}|lower(?:s|ed)?|低く|下が|低下",
    appeared=r"(?:re)?appear(?:s|ed|ing|ance)?(?! to| \w+er\b| unchanged| the same)|emerge[sd]?"
    r"|occur(?:s|red)?|added|addition of|additional|extra|introduced|ar[io]ses?|arisen|new"
    r"|(?:start(?:s|ed)?|beg[aiu]ns?)(?! to (?:get|become|grow))|(?:now|is|be) (?:heard|audible)"
    rf"|bec[ao]mes? audible|no longer {_SILENT}|now (?:present|has|hear|contains|includes)"
    r"|there (?:is|are) now|now there (?:is|are)|(?:c[ao]mes?|kick(?:s|ed)|sets?|fade[sd]) in"
    rf"|(?:show(?:s|ed|n)) up|join(?:s|ed) in|developed|only(?= (?:\w+ )?(?:in )?the {_QUERY})"
    r"|現れ|出現|発生|加わ|追加|[しえり]始め|(?:する|聞こえる|鳴る)ように",
    changed=r"chang(?:e[sd]?|ing)|(?:turn(?:s|ed)?|transformed|morphed) (?:in)?to|replace[sd]"
    rf"|(?:(?<=\ba )different|different(?! (?!{_NOT_A_NOUN}|from|timbre|quality)[a-z]))"
    rf"|switche[sd]|differs|bec[ao]mes?(?= (?:an? |the )?{MASK}| an? )|g[ai]ves? way to"
    r"|duller|brighter|harsher|rougher|smoother|no longer (?:steady|regular|smooth|the same)"
    rf"|(?:{_BECAME}|now|more|less) (?:muffled|metallic|distorted|rough|harsh|dull)"
    rf"|変わ|変化|(?:(?<={MASK})|(?<={MASK}音)|(?<=いう音))にな",
    disappeared=r"disappear\w*|vanish\w*|stop(?:s|ped)?|cease[sd]?|gone(?! up| down)|ended"
    rf"|(?:went|goes) away|(?:went|goes|f[ae]lls?) silent|no [^,]{{1,60}}{_ANY_MORE}"
    rf"|not (?:\S+ ){{1,4}}{_ANY_MORE}|(?:no longer|not) {_AUDIBLE}|no longer|no more"
    rf"|(?:is|are|was|were|became|been|now) {_SILENT}|lacks|absence of|removal of|eliminated"
    r"|(?:fade[sd]|die[sd]|drop(?:s|ped)|cuts?) (?:away|out)|removed|lost|silenced|deleted"
    rf"|only(?= (?:\w+ )?(?:in )?the {_REFERENCE})"
    r"|消え|消失|(?<![く])[な無]くな|止ま|止ん|(?:聞こえ|し)なくな",
    more=r"increas\w+|(?:went|goes|gone|turned|is|was) up|greater|larger|bigger|doubled|tripled"
    rf"|more(?= (?:of the )?(?:\S+ )?(?:{_SOUND}|{MASK}|{_PROPERTY}))|増[えし加大]",
    less=r"decreas\w+|reduc\w+|drop(?:s|ped|ping)?|f[ae]ll(?:s|en|ing)?|dip(?:s|ped)|halved"
    r"|(?:went|goes|gone|turned|is|was) down|smaller|diminish\w*|declin\w+|lessen(?:s|ed)"
    rf"|less(?= (?:of the )?(?:\S+ )?(?:{_SOUND}|{MASK}|{_PROPERTY}))|減[っり少]",
    longer="longer|lengthened|widened|wider|長く|広が",
    shorter="shorter|shortened|narrowed|短く|狭[くま]",
    numeric=rf"from {_NUMBER} (?:\S+ ){{0,3}}to {_NUMBER}"
    rf"|{_NUMBER} (?:\S+ ){{0,4}}(?:instead of|rather than) (?:every )?{_NUMBER}",
)

_OBJECT = r"(?:\S+ ){0,6}"
_DETERMINER = rf"(?= (?:the|an?|some|all|it|its|{MASK})(?!\w))"
# An instruction, as in AudioDiffCaps. Its verb is the only cue: "remove the falling rain".
IMPERATIVE = re.compile(
    r"(?:^|,) *(?:(?:please|also|just|now|do not|\w+ly) )*"
    + compile_alternatives(
        none=r"do nothing|(?:keep|leave)(?= .*(?:as it is|as is|same|unchanged|alone))",
        more=rf"increase|raise|boost|turn {_OBJECT}up|(?:bring|crank|pump) up|double{_DETERMINER}"
        r"|add more|add(?= volume)",
        less=rf"decrease|reduce|lessen|diminish|(?:turn|tone|bring) {_OBJECT}down|halve"
        rf"|lower(?= (?!(?:{_NOT_A_NOUN})\b)\S)|drop(?= the {_PROPERTY})",
        appeared=r"add(?:s|ing)?|insert|include|introduce|overlay|(?:mix|put|bring|fade) in"
        rf"|(?:start|play|put|mix){_DETERMINER}",
        disappeared=r"remov(?:es?|ing)|delete|eliminate|erase|exclude|omit|mute|get rid of"
        rf"|(?:take|cut|filter|leave|fade) {_OBJECT}(?:out|away)"
        rf"|(?:stop|silence|drop|cut|cancel){_DETERMINER}",
        louder=r"amplif(?:y|ies|ying)|intensify|strengthen|enhance|emphasi[sz]e|louden",
        quieter=r"attenuate|soften|weaken|dampen|suppress|muffle|quieten"
        rf"|quiet(?: down)?{_DETERMINER}",
        higher=rf"pitch(?: up|{_DETERMINER} {_OBJECT}up)|(?:shift|transpose) {_OBJECT}up",
        lower=rf"deepen|pitch(?: down|{_DETERMINER} {_OBJECT}down)"
        rf"|(?:shift|transpose) {_OBJECT}down",
        faster=rf"speed(?: up|{_DETERMINER} {_OBJECT}up)|accelerate|quicken",
        slower=rf"slow(?: down|{_DETERMINER})|decelerate",
        changed=r"replace|swap|substitute|(?:turn|transform|convert)(?= .* into )",
    ).pattern
)

# Direction-only cue -> property -> change.
UNSPECIFIED = "unspecified"
_INCREASES = {"level": "louder", "pitch": "higher", "speed": "faster", "gap": "slower"}
_DECREASES = {"level": "quieter", "pitch": "lower", "speed": "slower", "gap": "faster"}
DIRECTIONS = {
    "high": {UNSPECIFIED: "higher", **_INCREASES},
    "low": {UNSPECIFIED: "lower", **_DECREASES},
    "more": {UNSPECIFIED: "louder", **_INCREASES},
    "less": {UNSPECIFIED: "quieter", **_DECREASES},
    "larger_number": {UNSPECIFIED: "faster", **_INCREASES},
    "smaller_number": {UNSPECIFIED: "slower", **_DECREASES},
    "longer": {"gap": "slower", "speed": "slower"},
    "shorter": {"gap": "faster", "speed": "faster"},
}

# These also describe objects, as in "rain falls", so they need an acoustic subject or object.
MOTION_CUE = re.compile(
    r"drop(s|ped|ping)?|f[ae]ll(s|en|ing)?|r[io]s(es?|en|ing)|raised|climb\w+|dip\w+"
    r"|(went|goes|gone|is|was) (up|down)"
)
# Any other cue has precedence over these: "a new sound got louder", "it occurs less often".
WEAK_CUE = re.compile(
    r"new|extra|additional|occur.*|start.*|beg.ns?|(now|is|be) (heard|audible)|only"
    r"|.*\b(now (has|hear|contains|includes)|there (is|are)).*"
)
# The text around a comparative that only identifies a sound: "a louder knock appeared".
ATTRIBUTE_BEFORE = re.compile(r"\b(?:an?|the|new,?|some)(?: much| slightly)? $")
ATTRIBUTE_AFTER = re.compile(rf"(?:[- ]pitched)? (?!{_PROPERTY}|(?:{_NOT_A_NOUN})\b)\S")

NEGATION_BEFORE = re.compile(
    r"\b(?:not(?! only| just)|no|nothing|never|neither|nor|without|hardly|barely|failed to)\b"
)
NEGATION_AFTER = re.compile("[ぁ-ゖ]{0,6}?(?:な[いか]|ません|ず)")

# A state of the reference clip is the reverse of the change: "it was louder before".
STATE_CUE = re.compile(rf".*er|(more|less).*|.*{_SILENT}|(not|is|be) {_AUDIBLE}|lacks")
STANDARD_OF_COMPARISON = re.compile(
    r"\b(?:than|as|compared (?:to|with)|relative to|unlike|versus)\b[^,]*"
)
REFERENCE_CLIP = re.compile(
    rf"\b(?:{_REFERENCE} {_CLIP}(?<!sound)|in the first|the first (?:is|was|has)|used to"
    r"|(?:was|were) [^,]{0,60}(?:before|earlier|at first) *$|previously|originally)\b"
)
QUERY_CLIP = re.compile(rf"\b(?:{_QUERY} {_CLIP}|the second|now|{_BECAME})\b")

# Evidence that a caption compares two clips, and evidence that it narrates one.
COMPARISON = re.compile(
    rf"{MASK}|\b(?:now|no longer|{_ANY_MORE}|compared|(?:dis)?appear(?:s|ed)(?! to)|no change"
    rf"|(?:{_REFERENCE}|{_QUERY}) (?:clip|recording)|(?:than|as) before)\b"
)
NARRATION = re.compile(
    r"\b(?:followed by|then|as(?= (?:it(?! was| is| used)|an?|the|they|\w+ \w+s)\b)"
    r"|while|before \w+|after \w+|until"
    r"|increasingly|(?P<comparative>\w+er) and (?P=comparative)|(?:at|with) the same"
    r"|gradually|eventually|slowly|briefly|background|distance|someone|somebody|person|people)\b"
)
NARRATED_PROGRESS = re.compile(r"an? .*\b(?:gets?|getting|grows?|growing|becomes?|becoming)\b")
PRESENT_TENSE_CUE = re.compile(r"(?!less)\w\w+(?:s|ing)(?: .*)?|stop|start|occur|\w+ate")
