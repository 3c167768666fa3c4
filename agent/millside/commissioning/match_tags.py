"""Proposes, by name, which of a PLC's variables each key of a line file means."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from millside.commissioning.written_tags import WantedTag
from millside.config.fields import expand
from millside.plc.inspection import TypeRules
from millside.plc.variables import Variable

GOOD_ENOUGH = 0.6
WORTH_A_LOOK = 0.3
TIE = 0.02
SPELLINGS = {
    "request": "req rq",
    "response": "rsp resp answer echo",
    "result": "res",
    "sequence": "seq counter cnt",
    "temperature": "temp tmp",
    "thickness": "thk thick",
    "speed": "spd velocity",
    "width": "wid wdt",
    "heartbeat": "beat hb life lifebit alive",
    "setpoint": "sp",
    "target": "tgt aim",
    "number": "no nr num",
    "aluminium": "al aluminum",
    "checksum": "crc",
    "source": "src",
}
CANONICAL = {other: word for word, others in SPELLINGS.items() for other in others.split()}
SIDES = {"outputs": "response", "result": "result", "ack": "ack"}
SIDE_WORDS = {"request", *SIDES.values()}

Words = frozenset[str]
ByWord = dict[str, list[tuple[Variable, set[int], Words, Words]]]  # with its numbers, name and path


@dataclass
class Proposal:
    wanted: WantedTag
    verdict: str  # kept, proposed, ambiguous, weak or none
    variables: list[Variable] = field(default_factory=list)


def words(name: str) -> Words:
    found = re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+", name)
    return frozenset(CANONICAL.get(word.lower(), word.lower().lstrip("0") or "0") for word in found)


def propose(tags: list[WantedTag], variables: list[Variable], rules: TypeRules) -> list[Proposal]:
    """A node id that the PLC has is kept, if its type fits. Of the others, the best matches choose first."""
    families = _families(variables)
    there = {variable.node: variable for variable in (*variables, *(first for first, _ in families))}
    kept = [
        wanted for wanted in tags if wanted.node in there and _type_fits(wanted, there[wanted.node], rules)
    ]
    proposals = {wanted.key: Proposal(wanted, "kept", [there[wanted.node]]) for wanted in kept}
    taken = {p.wanted.node: p.wanted for p in proposals.values()}
    by_word: ByWord = defaultdict(list)
    for variable, numbers in [(variable, set[int]()) for variable in variables] + families:
        name, path = words(re.split("[/.]", variable.path)[-1]), words(variable.path)
        for word in name:
            by_word[word].append((variable, numbers, name, path))
    ranked = [(wanted, _rank(wanted, by_word, rules)) for wanted in tags if wanted.key not in proposals]
    for wanted, rank in sorted(ranked, key=lambda pair: -pair[1][0][0] if pair[1] else 0):
        # Only keys that named one node before, such as parts of an array, may share one now.
        free = [(score, v) for score, v in rank if taken.get(v.node, wanted).node == wanted.node]
        good = [v for score, v in free if score >= GOOD_ENOUGH and score > free[0][0] - TIE]
        if len(good) == 1:
            verdict = "proposed"
        elif good:
            verdict = "ambiguous"
        else:
            verdict = "weak" if free else "none"
        proposals[wanted.key] = Proposal(wanted, verdict, (good or [v for _, v in free])[:5])
        if verdict == "proposed" and (wanted.node or not wanted.elements):
            taken[good[0].node] = wanted if wanted.node else replace(wanted, node=good[0].node)
    return [proposals[wanted.key] for wanted in tags]


def _families(variables: list[Variable]) -> list[tuple[Variable, set[int]]]:
    """Variables whose ids differ in one number, each set as one variable with {} in its id."""
    families: dict[str, tuple[Variable, set[int]]] = {}
    for variable in variables:
        if variable.length is None and re.search("(^|;)s=", variable.node):
            for match in re.finditer(r"(?<!\d)[1-9]\d{0,2}(?!\d)", variable.node):
                node = variable.node[: match.start()] + "{}" + variable.node[match.end() :]
                path = re.sub(rf"(?<!\d){match[0]}(?!\d)", "{}", variable.path, count=1)
                _, numbers = families.setdefault(node, (replace(variable, node=node, path=path), set()))
                numbers.add(int(match[0]))
    return [family for family in families.values() if len(family[1]) > 1]


def _rank(wanted: WantedTag, by_word: ByWord, rules: TypeRules) -> list[tuple[float, Variable]]:
    identifier = wanted.node.rpartition("s=")[2].replace('"', "")
    names = {words(re.sub(r"\{.*?\}", "", wanted.name)), words(identifier.rpartition(".")[2])}
    names = {*names, words(identifier)} - {frozenset()}
    side, digits = (
        SIDES.get(wanted.section, "request"),
        {word for word in words(wanted.name) if word.isdecimal()},
    )
    scores: dict[str, tuple[float, Variable]] = {}
    telling = {word for name in names for word in name if not word.isdecimal()}
    if wanted.key != "trigger":  # to share a word such as "request" with an input says nothing
        telling -= SIDE_WORDS
    for word in telling:
        for variable, numbers, name, path in by_word.get(word, ()):
            fits = _shape_fits(wanted, variable, numbers) and _type_fits(wanted, variable, rules)
            if not fits or not (wanted.elements or digits <= path):
                continue
            score = max(2 * len(own & path) / (len(own) + len(name | (own & path))) for own in names)
            sides = path & SIDE_WORDS
            if sides:
                score += 0.1 if side in sides else -0.4
            if score >= WORTH_A_LOOK:
                scores[variable.node] = score, variable
    return sorted(scores.values(), key=lambda pair: (-pair[0], pair[1].node))


def _type_fits(wanted: WantedTag, variable: Variable, rules: TypeRules) -> bool:
    return not any(rules.unfit(key, variable.tag_type) for key in expand(wanted.key))


def _shape_fits(wanted: WantedTag, variable: Variable, numbers: set[int]) -> bool:
    if numbers:
        return bool(wanted.numbers) and set(wanted.numbers) <= numbers
    if wanted.elements:
        return (variable.length or 0) >= wanted.elements
    is_id = wanted.key.endswith("coil_id")
    takes_text = is_id or wanted.section != "outputs"
    return variable.length is None or (variable.type == "Byte" and takes_text)
