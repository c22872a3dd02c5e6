"""Every exported function documents its parameters and its result, and has an example that runs."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest

import qoelab

EXAMPLES = Path(__file__).parents[1] / "examples"


def collect_exports(package):
    for name in package.__all__:
        value = getattr(package, name)
        if inspect.ismodule(value):
            yield from collect_exports(value)
        elif callable(value):
            yield f"{package.__name__}.{name}", value


EXPORTS = dict(collect_exports(qoelab))
FUNCTION_NAMES = [name for name, value in EXPORTS.items() if not inspect.isclass(value)]


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_function_documents_every_parameter_and_its_result(name):
    docstring = inspect.getdoc(EXPORTS[name])
    parameters = inspect.signature(EXPORTS[name]).parameters
    assert not [parameter for parameter in parameters.values() if parameter.kind is parameter.VAR_KEYWORD]
    assert re.search(r"^(Returns|Yields)\n-+$", docstring, re.MULTILINE)
    assert re.search(r"^Examples\n-+$", docstring, re.MULTILINE)
    parameter_lines = re.findall(r"^(\*?\w+(?:, \w+)*)(?: :.*)?$", docstring.partition("Parameters\n")[2], re.MULTILINE)
    documented_names = {name.lstrip("*") for line in parameter_lines for name in line.split(", ")}
    assert parameters.keys() <= documented_names


@pytest.mark.parametrize("name", [name for name, value in EXPORTS.items() if ">>>" in (value.__doc__ or "")])
def test_example_runs(name, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(EXPORTS[name]), {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
