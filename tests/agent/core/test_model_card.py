import pytest

from millside.core.model_card import CardInput


@pytest.mark.parametrize(
    ("value", "code"), [(3.0, 0), ("3", 0), (" 3,0", 0), ("3.00", 0), ("\uff29\uff26 ", 1), ("3.5", None)]
)
def test_a_category_is_the_same_however_the_plc_spells_it(value, code):
    assert CardInput(name="class", categories=("3", "if")).code(value) == code
