"""The commands and code in the manual run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", BLOCKS)
def test_the_examples_of_a_page_run(qoe, page):
    shutil.copytree(ROOT / "examples", "examples")
    for language, code in BLOCKS[page]:
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            assert "No plan" not in qoe(*shlex.split(line)[1:]).out
    assert len(list(Path().iterdir())) > 1, "each page's examples write a file"
