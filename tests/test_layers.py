"""The package's layers, as docs/architecture.md draws them."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import bgs

PACKAGE = Path(bgs.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli"},
    {"api"},
    {"detached"},
    {"evaluation"},
    {"web"},
    {"exports", "classification"},
    {"results", "arrays"},
    {"engine"},
    {"footage", "store", "analysis", "methods"},
    {"numerics"},
    {"location", "time"},
    {"text"},
    {"errors", "internals"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
MODULES = sorted(
    path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"
)


def imports(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layer(module):
    return module.parts[0].removesuffix(".py")


def test_imports_only_go_down():
    upward = [
        (str(module), ".".join(name))
        for module in MODULES
        for name in imports(module)
        if name[0] == "bgs"
        and name[1:]
        and name[1] != layer(module)
        and DEPTH.get(name[1], 99) <= DEPTH[layer(module)]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("libraries", "allowed"),
    [
        ({"distributed"}, {"engine", "web", "evaluation", "api", "detached", "internals"}),
        ({"av"}, {"footage", "exports"}),
        ({"torch"}, {"classification", "numerics"}),
        ({"transformers", "huggingface_hub"}, {"classification"}),
        ({"click"}, {"cli"}),
        ({"fsspec", "s3fs"}, {"location"}),
    ],
)
def test_libraries_stay_in_their_layers(libraries, allowed):
    users = {layer(module) for module in MODULES if any(name[0] in libraries for name in imports(module))}
    assert users <= allowed


def test_methods_and_analysis_touch_no_files():
    pure = [module for module in MODULES if layer(module) in ("methods", "analysis", "numerics")]
    assert [
        str(module) for module in pure if ["bgs", "location"] in (name[:2] for name in imports(module))
    ] == []


def test_no_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count."""
    paths = {("bgs", *module.with_suffix("").parts): module for module in MODULES}
    paths = {name[:-1] if name[-1] == "__init__" else name: module for name, module in paths.items()}
    graph = {
        module: {paths.get(tuple(name)) or paths.get(tuple(name[:-1])) for name in imports(module)} - {None}
        for module in MODULES
    }
    assert any(graph.values())
    TopologicalSorter(graph).prepare()  # raises CycleError, which lists the modules
