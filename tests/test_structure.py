"""The import rules, and the pages that must agree with the code."""

import ast
import re
import runpy
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from evalkit import limits

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = {
    f"evalkit.{name}"
    for name in [
        "audio",
        "components",
        "components.background",
        "cost",
        "errors",
        "kernels",
        "limits",
        "options",
        "tables",
        "trials",
    ]
}


def imports(folder):
    """(file, module, name) for every absolute import, inside functions too."""
    found = []
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(path.name, alias.name, "") for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found += [(path.name, node.module, alias.name) for alias in node.names]
    assert found
    return [(file, f"evalkit.{name}" if module == "evalkit" else module, name) for file, module, name in found]


def test_the_framework_imports_no_plugin():
    banned = ("evalkit_plugins", "evalkit_protocols", "plugins", "protocols")
    assert [found for found in imports("evalkit") if found[1].partition(".")[0] in banned] == []


@pytest.mark.parametrize("folder", ["plugins", "protocols"])
def test_built_in_plugins_import_only_public_names(folder):
    own = [found for found in imports(folder) if found[1].startswith("evalkit")]
    assert [found for found in own if found[1] not in PUBLIC or found[2].startswith("_")] == []


def package_graph(root):
    """What each package or top-level module imports of the others: inside functions, for types, and by name too."""
    graph = {}
    for path in root.rglob("*.py"):
        package = path.relative_to(root).parts[0].removesuffix(".py")
        modules = []
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                modules += [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
                modules += re.findall(r"evalkit\.\w+", ast.unparse(node))
        names = {[*module.split("."), "__init__"][1] for module in modules if module.split(".")[0] == "evalkit"}
        parts = {name if any(root.glob(name)) or any(root.glob(f"{name}.*")) else "__init__" for name in names}
        graph.setdefault(package, set()).update(parts - {package})
    return graph


def test_no_package_is_in_an_import_cycle():
    graph = package_graph(ROOT / "evalkit")
    graph["__init__"] |= set(re.findall(r"^from \.(\w+)", (ROOT / "evalkit/__init__.pyi").read_text(), re.MULTILINE))
    assert "trials" in graph["components"]  # only inside functions and for types
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "statement", ["from evalkit import low", "import evalkit.low.part", "import_module('evalkit.low')"]
)
def test_a_lazy_cycle_would_be_found(tmp_path, statement):
    (tmp_path / "low.py").write_text("from evalkit.high import name")
    (tmp_path / "high.py").write_text(f"def later():\n    {statement}")
    with pytest.raises(CycleError):
        TopologicalSorter(package_graph(tmp_path)).prepare()


def test_kernels_import_nothing_above_them():
    own = {module for _, module, _ in imports("evalkit/kernels") if module.startswith("evalkit")}
    assert {module for module in own if not module.startswith(("evalkit._", "evalkit.kernels"))} <= {"evalkit.errors"}


def test_the_framework_names_no_algorithm(registry):
    kinds = ("augment", "vad", "features", "ubm", "backend", "transform", "scorer", "normalizer", "fuser", "system")
    names = {name for kind in kinds for name in registry.names(kind)}
    for path in (
        path for part in ("chain", "components", "engine", "saved") for path in ROOT.glob(f"evalkit/{part}/*.py")
    ):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}, path


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run python docs/generate.py"


def test_the_limits_page_states_every_limit():
    page = (ROOT / "docs/reference/running.md").read_text(encoding="utf-8")
    for name, value in vars(limits).items():
        for number in (value if isinstance(value, tuple) else [value]) if name.isupper() else ():
            assert f"{number:,}" in page, name


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
