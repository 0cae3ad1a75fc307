"""The code keeps to the map in docs/architecture.md."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENGINE = ROOT / "engine" / "maskwright"
PRIVATE = (("runtime", "compat"), ("runtime", "tensors"))


def private_uses(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
        for name in names:
            private = re.match(r"(torch|triton|tl)\b[\w.]*\.(_[^_]|__version__)", name)
            internal = re.match(r"triton\.(runtime|compiler|backends)", name)
            if private or internal:
                yield f"{path.relative_to(ROOT)}:{node.lineno}: {name}"


def test_private_names_of_the_libraries_stand_only_in_compat_and_tensors():
    uses = {path: list(private_uses(path)) for path in ENGINE.rglob("*.py")}
    inside = {path for path in uses if path.relative_to(ENGINE).parts[:2] in PRIVATE}
    assert any(uses[path] for path in inside)
    assert [use for path in uses.keys() - inside for use in uses[path]] == []


def test_no_two_modules_share_a_name():
    names = Counter(p.name for top in ("engine", "lsp") for p in (ROOT / top).rglob("[!_]*.py"))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_map_names_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text()
    packages = [init.parent.name for init in ENGINE.glob("*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in page] == []


def test_links_between_pages_lead_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {target}"
        for page in (*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"))
        for target in re.findall(r"\]\((?!\w+:)([\w./-]+\.\w+)[)#]", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []
