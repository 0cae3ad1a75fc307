"""The code keeps to the map in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENGINE = ROOT / "engine" / "maskwright"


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


def test_private_names_of_the_libraries_stand_only_in_the_adapter():
    uses = {path: list(private_uses(path)) for path in ENGINE.rglob("*.py")}
    inside = {path for path in uses if ENGINE / "adapter" in path.parents}
    assert any(uses[path] for path in inside)
    assert [use for path in uses.keys() - inside for use in uses[path]] == []


def test_the_map_names_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text()
    packages = [init.parent.name for init in ENGINE.glob("*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in page] == []


def test_links_between_pages_lead_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {target}"
        for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))
        for target in re.findall(r"\]\((?!\w+:)([\w./-]+\.\w+)[)#]", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []
