import ast
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("hil", "drivers", "simulators", "protocols")
OUTER = ("hil.drivers", "hil.simulators", "drivers", "simulators")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level >= len(path.relative_to(ROOT).parts):
            yield f"hil.{node.module}"


def test_imports_point_inward():
    outward = [
        (path.name, name)
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.py")
        for name in imports(path)
        if name.startswith(OUTER)
    ]
    assert outward == []


def test_every_package_is_installed_and_all_under_hil():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        "hil." * (folder != "hil") + ".".join(path.parent.relative_to(ROOT).parts)
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.py")
    }
    assert set(declared["packages"]) == found
