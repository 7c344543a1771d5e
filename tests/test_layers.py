import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_folder_imports_only_those_above_it_in_the_architecture():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    order = re.findall(r"`(\w+)(?:/|\.py)`", " ".join(rows))
    upwards = set()
    for path in (ROOT / "screening").rglob("*.py"):
        own = path.relative_to(ROOT / "screening").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if own != "__init__" and isinstance(node, ast.ImportFrom):
                package, _, below = node.module.partition(".")
                used = below.partition(".")[0]
                if package == "screening" and used and order.index(used) > order.index(own):
                    upwards.add(f"{path.relative_to(ROOT)} imports {node.module}")
    assert sorted(upwards) == []
