"""The rules of docs/architecture.md that import-linter cannot express."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src/qoelab"
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}
AREAS = sorted(path.parent.name for path in PACKAGE.glob("*/_api*"))
FLAG = re.compile(r"(?<![\w-])--[a-z]{2}")


def list_imported_names(tree):
    """List the dotted name of everything that a module imports."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


def list_string_literals(tree):
    """List the string constants of a module other than its docstrings."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


@pytest.mark.parametrize("area", AREAS)
def test_other_packages_import_only_public_or_shared_names(area):
    violations = []
    for path, tree in MODULES.items():
        allowed_modules = ("_shared", "_options") if path.parts[0] == "cli" else ("_shared",)
        for name in list_imported_names(tree) if path.parts[0] != area else ():
            if name.startswith(f"qoelab.{area}._") and name.split(".")[2] not in allowed_modules:
                violations.append((str(path), name))
    assert not violations


def test_only_the_command_spells_flags():
    violations = [
        (str(path), text)
        for path, tree in MODULES.items()
        if path.parts[0] not in ("cli", "demo")  # the demo writes example commands into its files
        for text in list_string_literals(tree)
        if FLAG.search(text)
    ]
    assert not violations


def test_note_codes_are_unique():
    codes = [
        node.args[0].value
        for tree in MODULES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "define_note"
    ]
    assert len(codes) > 100
    assert sorted(codes) == sorted(set(codes))
