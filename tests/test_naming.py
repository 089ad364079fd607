"""Names are unique across the package, so that a search finds one definition."""

import ast
from collections import Counter
from pathlib import Path

import vslot


def test_class_names_are_unique():
    trees = [ast.parse(file.read_bytes()) for file in Path(vslot.__file__).parent.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
