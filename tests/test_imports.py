"""Imports run one way, as the map in docs/code.md says."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import adaptive

ROOT = Path(adaptive.__file__).parent.parent
ROWS = [
    "streams",
    "contents description provenance migration",
    *(f"kernels.{name}" for name in ("language", "network", "rules", "passes")),
    "kernels.loops kernels.paths",
    "kernels.cancellers kernels.live kernels.bank",
    "pieces storage rules weights",
    "batch",
    "network",
    "backtest model identifier predictor",
    "classifier canceller echo hum bank structure selection live export",
    "cli __main__",
]
ROW_OF = {name: row for row, names in enumerate(ROWS) for name in names.split()}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("adaptive", "streams")
    for path in (ROOT / package).rglob("*.py")
}


def names_imported_by(module):
    """The dotted name of all that it imports, even inside a function."""
    path = MODULES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    body = ast.parse(path.read_text(encoding="utf-8")).body
    run = [part for part in body if not (isinstance(part, ast.If) and ast.unparse(part.test) == "TYPE_CHECKING")]
    for node in ast.walk(ast.Module(run, [])):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{name.name}" for name in node.names)


def imported_by(module):
    """The modules of ours that it imports."""
    for name in names_imported_by(module):
        yield from [found for found in (name, name.rpartition(".")[0]) if found in MODULES][:1]


def row(module):
    first, *rest = module.removeprefix("adaptive.").split(".")
    return ROW_OF[f"{first}.{rest[0]}" if first == "kernels" else first]


def test_no_module_imports_from_a_later_row():
    pairs = [(one, other) for one in MODULES for other in imported_by(one) if "adaptive" not in (one, other)]
    assert len(pairs) > 300 and [(one, other) for one, other in pairs if row(other) > row(one)] == []


def test_no_imports_go_round_in_a_circle():
    order = TopologicalSorter({module: set(imported_by(module)) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_only_kernels_import_numba():
    users = {one for one in MODULES for name in names_imported_by(one) if name.split(".")[0] in ("numba", "llvmlite")}
    assert users and [one for one in users if not one.startswith("adaptive.kernels.")] == []
