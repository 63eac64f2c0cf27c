"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(language, mark):
    """Find the code blocks that are whole programs."""
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
        if mark in code
    ]


@pytest.mark.parametrize("code", examples("python", "import tilewright"))
def test_python_examples_pass_their_own_assertions(code):
    assert "assert " in code
    exec(code, {})


@pytest.mark.parametrize("code", examples("c", "int main"))
def test_c_examples_succeed(code, tmp_path):
    library, program = ROOT / "build/dev/libtilewright.a", tmp_path / "example"
    words = [
        "cc",
        f"-I{ROOT}/include",
        "-xc",
        "-",
        "-xnone",
        library,
        "-lm",
        "-pthread",
        "-o",
        program,
    ]
    subprocess.run(words, input=code, text=True, check=True)
    assert subprocess.run(program).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
