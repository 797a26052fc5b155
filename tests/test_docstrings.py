"""Every public function and class says what it is. An override may leave that to its base class."""

import ast
from importlib import import_module

from tests.test_layers import MODULES, PACKAGE

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def undocumented(body, owner, bases=()):
    for node in body:
        if isinstance(node, DEFINITIONS) and not node.name.startswith("_"):
            if not ast.get_docstring(node) and not any(node.name in vars(base) for base in bases):
                yield node.name
            if isinstance(node, ast.ClassDef):
                found = getattr(owner, node.name)
                yield from (
                    f"{node.name}.{name}" for name in undocumented(node.body, found, found.__mro__[1:])
                )


def test_public_names_have_docstrings():
    missing = [
        f"{path}: {name}"
        for path in MODULES
        if path.stem != "__main__"
        for name in undocumented(
            ast.parse((PACKAGE / path).read_text(encoding="utf-8")).body,
            import_module(".".join(("bgs", *path.with_suffix("").parts)).removesuffix(".__init__")),
        )
    ]
    assert missing == []
