"""The package's imports run one way. Those inside functions and for type checkers count too."""

import ast
import graphlib
from pathlib import Path

import likely

ROOT = Path(likely.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
EXTENSIONS = {"likely._core", "likely._cpu"}


def imports(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                found.add(whole if whole in FILES or whole in EXTENSIONS else node.module)
    return found & FILES.keys()


def cycles(graph):
    """Each is cut once it is found, so that the next shows."""
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            graph[cycle[0]].remove(cycle[1])
            yield " -> ".join(name.removeprefix("likely.") for name in cycle)
        else:
            return


def test_no_module_imports_itself_by_way_of_others():
    assert list(cycles({"a": {"b"}, "b": {"a"}, "c": {"a"}})) == ["a -> b -> a"]
    found = list(cycles({name: imports(path) for name, path in sorted(FILES.items())}))
    assert not found, "\n".join(found)
