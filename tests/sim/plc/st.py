"""Executes the shipped Structured Text from blark's syntax tree, so that tests can run the blocks.

It knows only what the blocks use. Like a strict compiler, it converts no type by itself, and it refuses
an unknown name, an index outside an array, an overflow, and a write to an input or a constant.
Like TwinCAT, it stops at a comparison with NaN. Like an S7, it updates a timer whenever its Q is read.
"""

import copy
import functools
import operator
import re

import blark
import numpy as np
from blark import transform as ast

from millside.system.files import shipped_folder

Real = np.float32


class Dword(int):
    pass


class Time(int):
    """In milliseconds."""


ZEROS = {"BOOL": False, "INT": 0, "DINT": 0, "REAL": Real(0), "STRING": "", "DWORD": Dword(), "TIME": Time()}
BITS = {"INT": 16, "DINT": 32}
LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
COMPARE = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARE |= {">": operator.gt, ">=": operator.ge}
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if type(a) is int else a / b,
    "MOD": operator.mod,
}
STANDARD = {
    "ABS": abs,
    "LEN": len,
    "REAL_TO_STRING": str,
    "DWORD_TO_UDINT": int,
    "MID": lambda text, length, position: text[position - 1 : position - 1 + length],
    "FIND": lambda text, part: text.find(part) + 1,
    "REAL_TO_DINT": lambda x: round(float(x)),
    "DWORD_TO_DINT": lambda bits: int(bits) - (bits >> 31 << 32),
    **{f"{kind}_TO_DWORD": lambda x: Dword(x & 0xFFFFFFFF) for kind in ("BOOL", "INT", "DINT", "UDINT")},
}


@functools.cache
def units():
    """Every type, function and block in configs/plc, by name."""
    found = {}
    for path in sorted((shipped_folder("configs") / "plc").glob("*.st")):
        parsed = blark.parse.parse_source_code(path.read_text("ascii"))
        assert parsed.exception is None, f"{path}: {parsed.exception}"
        for item in parsed.transform().items:
            unit = getattr(item, "declaration", item)
            found[unit.name.upper()] = unit
    return found


class Memory:
    """A structure, an array, or the variables of a function or block. Names ignore case."""

    def __init__(self, unit=None):
        self.unit, self.values, self.kinds, self.inputs, self.fixed = unit, {}, {}, set(), set()
        for group in getattr(unit, "declarations", ()):
            for item in getattr(group, "items", [group]):
                for declared in item.variables:
                    name = declared.variable.name.upper()
                    self.declare(name, item.init)
                    if isinstance(group, ast.InputDeclarations | ast.InputOutputDeclarations):
                        self.inputs.add(name)
                    if isinstance(group, ast.InputDeclarations) or getattr(group, "attrs", None):
                        self.fixed.add(name)

    def __deepcopy__(self, memo):
        twin = copy.copy(self)
        twin.values = {k: copy.deepcopy(v) if isinstance(v, Memory) else v for k, v in self.values.items()}
        return twin

    def declare(self, name, init):
        assert name not in self.values, f"{name} is declared twice"
        if isinstance(init, ast.ArrayTypeInitialization):
            (span,) = init.spec.subranges
            self.values[name] = array = Memory()
            self.kinds[name] = f"{init.spec.type}[{span.stop}]"
            for index in range(int(span.start.value), int(span.stop.value) + 1):
                array.make(index, str(init.spec.type))
            if init.value:
                self[name] = [evaluate(cell, self) for cell in cells(init.value)]
        else:
            self.make(name, str(init.spec.type).upper())
            if init.value:
                self[name] = evaluate(init.value, self)

    def make(self, name, kind):
        self.kinds[name] = kind
        self.values[name] = ZEROS[kind] if kind in ZEROS else instance(kind)

    def __getitem__(self, name):
        return self.values[name.upper() if isinstance(name, str) else name]

    def __setitem__(self, name, value):
        name = name.upper() if isinstance(name, str) else name
        if isinstance(value, list):
            for index, cell in zip(self[name].values, value, strict=True):
                self[name][index] = cell
            return
        value = Real(value) if type(value) is float else value  # from a test
        assert type(value) is type(self.values[name]), f"{name} is {self.kinds[name]}, and got {value!r}"
        if bits := BITS.get(self.kinds[name]):
            assert -(2 ** (bits - 1)) <= value < 2 ** (bits - 1), f"{name} overflows"
        self.values[name] = copy.deepcopy(value) if isinstance(value, Memory) else value

    def __iter__(self):
        return iter(self.values.values())

    def __call__(self, now_ms=0, **inputs):
        """One scan of a block, or one call of a function."""
        self.now_ms = now_ms
        for name, value in inputs.items():
            assert name.upper() in self.inputs, f"{name} is not an input"
            if name.upper() in self.fixed:
                self[name] = value
            else:
                self.values[name.upper()] = value  # VAR_IN_OUT
        with np.errstate(all="ignore", invalid="raise"):
            self.body()

    def body(self):
        execute(self.unit.body, self)


class Standard(Memory):
    """TON and R_TRIG."""

    def __init__(self, kind):
        super().__init__()
        self.inputs = self.fixed = {"IN", "PT"} if kind == "TON" else {"CLK"}
        self.since, self.before = None, False
        for name in (*self.inputs, "Q"):
            self.make(name, "TIME" if name == "PT" else "BOOL")

    def __call__(self, now_ms, **inputs):
        assert set(inputs) == self.inputs, "SCL wants every input in each call"
        super().__call__(now_ms, **inputs)

    def body(self):
        if "CLK" in self.inputs:
            self["Q"], self.before = self["CLK"] and not self.before, self["CLK"]
        else:
            self.since = None if not self["IN"] else self.now_ms if self.since is None else self.since
            self["Q"] = self["IN"] and self.now_ms - self.since >= self["PT"]


def cells(node):
    """blark nests an array's initial values in pairs."""
    return [c for part in node.elements for c in cells(part.element)] if hasattr(node, "elements") else [node]


def instance(kind):
    return Standard(kind) if kind in ("TON", "R_TRIG") else Memory(units()[kind.upper()])


def call(name, /, **inputs):
    return real_bits(**inputs) if name == "MS_RealBits" else execute_function(name, **inputs)


@functools.cache
def real_bits(X):
    """The blocks ask for the same few numbers in every scan, and working them out is slow."""
    return execute_function("MS_RealBits", X=X)


def execute_function(name, /, **inputs):
    memory = instance(name)
    memory.make(name.upper(), str(memory.unit.return_type))
    memory(**inputs)
    return memory[name]


def place(variable, memory):
    if isinstance(variable, ast.SimpleVariable):
        return memory, variable.name
    owner, key = memory, variable.name.name
    for element in variable.elements:
        owner = owner[key]
        key = element.field.name if hasattr(element, "field") else evaluate(element.subscripts[0], memory)
    return owner, key


def arguments(node, memory):
    inputs = (given for given in node.parameters if isinstance(given, ast.InputParameterAssignment))
    return {given.name.name: evaluate(given.value, memory) for given in inputs}


def evaluate(node, memory):
    match type(node).__name__:
        case "SimpleVariable" | "MultiElementVariable":
            owner, key = place(node, memory)
            if isinstance(owner, Standard) and "PT" in owner.inputs:
                owner.now_ms = memory.now_ms
                owner.body()
            return owner[key]
        case "BinaryOperation":
            left, right = evaluate(node.left, memory), evaluate(node.right, memory)
            assert type(left) is type(right), f"mixed types in {node}"
            if node.op in COMPARE:
                assert left == left and right == right, f"{node} compares NaN"
                return bool(COMPARE[node.op](left, right))
            return type(left)((LOGIC if type(left) in (bool, Dword) else ARITHMETIC)[node.op](left, right))
        case "UnaryOperation":
            value = evaluate(node.expr, memory)
            if node.op == "-":
                return -value
            return Dword(value ^ 0xFFFFFFFF) if type(value) is Dword else not flag(value)
        case "ParenthesizedExpression":
            return evaluate(node.expr, memory)
        case "FunctionCall" if node.name.name in STANDARD:
            return STANDARD[node.name.name](*(evaluate(given.value, memory) for given in node.parameters))
        case "FunctionCall":
            return call(node.name.name, **arguments(node, memory))
        case "Duration":
            return Time(1000 * int(node.seconds or 0) + int(node.milliseconds or 0))
        case "String":
            return re.sub(r"\$(.)", r"\1", node.value[1:-1])
        case literal:
            return LITERALS[literal](node.value)


LITERALS = {"Integer": int, "Real": Real, "BitString": Dword, "HexBitString": lambda text: Dword(text, 16)}
LITERALS |= {"Boolean": lambda text: text == "TRUE"}


def flag(value):
    assert type(value) is bool, f"{value!r} is not a BOOL"
    return value


def execute(block, memory):
    for node in block.statements:
        match type(node).__name__:
            case "AssignmentStatement":
                (target,) = node.variables
                assert getattr(target.name, "name", target.name).upper() not in memory.fixed, f"{node}"
                owner, key = place(target, memory)
                owner[key] = evaluate(node.expression, memory)
            case "FunctionCallStatement":
                called = memory[node.name.name]
                called(memory.now_ms, **arguments(node, memory))
                for given in node.parameters:
                    if isinstance(given, ast.OutputParameterAssignment):
                        memory[given.value.name] = called.values[given.name.name.upper()]
            case "IfStatement":
                taken = (b for b in (node, *node.else_ifs) if flag(evaluate(b.if_expression, memory)))
                if branch := next(taken, node.else_clause):
                    execute(branch.statements, memory)
            case "ForStatement":
                for count in range(evaluate(node.from_, memory), evaluate(node.to, memory) + 1):
                    memory[node.control.name] = count
                    execute(node.statements, memory)
            case "WhileStatement":
                while flag(evaluate(node.expression, memory)):
                    execute(node.statements, memory)
            case other:
                raise NotImplementedError(other)
