"""Rules of the source that no linter holds."""

import ast
from collections import Counter

from tests.support import ROOT

TREES = {
    path: ast.parse(path.read_text())
    for package in ("agent", "compile", "sim")
    for path in (ROOT / package).rglob("*.py")
}


def test_no_class_name_is_used_twice():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_no_condition_is_used_as_a_multiplier():
    def is_condition(node):
        is_bool = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("bool", "isinstance")
        is_not = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        return is_bool or is_not or isinstance(node, ast.Compare)

    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        if is_condition(node.left) or is_condition(node.right)
    ]
    assert found == []
