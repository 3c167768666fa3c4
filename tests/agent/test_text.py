import pytest

from millside.text import find_name


@pytest.mark.parametrize(
    ("name", "known", "found"),
    [
        ("T", ["t", "T"], "T"),
        ("Strip Speed ", ["strip_speed", "width"], "strip_speed"),
        ("StripSpeed", ["strip speed"], "strip speed"),
        ("\N{FULLWIDTH LATIN CAPITAL LETTER A}l", ["al"], "al"),
        ("A_B", ["a_b", "ab"], "a_b"),
        ("Weiß", ["weiß"], "weiß"),
        ("A B", ["a_b", "ab"], None),
        ("speed", ["speed2"], None),
    ],
)
def test_the_closest_spelling_wins_and_a_tie_finds_nothing(name, known, found):
    assert find_name(name, known) == found
