"""The laws. A new one is a subclass of `millside.core.law.Law`, and an entry in this list."""

from millside.core.law import Law
from millside.laws.bending.law import Bending
from millside.laws.direct import Direct
from millside.laws.heater import Heater

LAWS: list[type[Law]] = [Direct, Heater, Bending]
