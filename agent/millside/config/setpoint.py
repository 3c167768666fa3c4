from millside.config.formula import Classes as Classes
from millside.config.formula import Formula as Formula
from millside.laws.bending import Bending as Bending
