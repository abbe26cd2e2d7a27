"""Checks the name of a Python function against the project's files, which it parses and never runs."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from milkrun.core.errors import MilkrunError, Problem, ProjectError, suggest

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def module_paths(root: Path, name: str) -> list[Path]:
    """The files that the function may be in, in the order in which Python looks. None for a malformed name."""
    module, _, function = name.partition(":")
    parts = module.split(".")
    if not all(word.isidentifier() for word in [*parts, function]) or module.endswith(".py"):
        return []
    return [root.joinpath(*parts, "__init__.py"), root.joinpath(*parts[:-1], f"{parts[-1]}.py")]


def function_file(root: Path, name: str) -> Path:
    if not (paths := module_paths(root, name)):
        raise MilkrunError(f'"{name}" does not name a function; {_advice_on(name)}')
    try:
        if found := next(filter(Path.is_file, paths), None):
            return found
    except OSError as error:
        raise MilkrunError(f'cannot look for the module of "{name}": {error.strerror}') from error
    files = (path for depth in ("", "[!.]*/", "[!.]*/*/") for path in root.glob(depth + "*.py"))
    modules = [".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__") for path in files]
    module = name.partition(":")[0]
    in_another_folder = [each for each in modules if each.endswith(f".{module}")]
    advice = suggest((in_another_folder or [module])[0], modules) if modules else "create it"
    raise MilkrunError(f'no file "{paths[-1].relative_to(root).as_posix()}" in the project folder; {advice}')


def _advice_on(name: str) -> str:
    module, _, function = name.strip().removesuffix("()").rpartition(":" if ":" in name else ".")
    meant = f"{module.strip(' :./').removesuffix('.py').replace('/', '.')}:{function.strip()}"
    if function != "py" and module_paths(Path(), meant):
        return f'did you mean "{meant}"?'
    return 'write module:function in letters, digits and _, such as "lib.feeds:tickets" for tickets in lib/feeds.py'


def require_function(root: Path, name: str) -> None:
    path, function = function_file(root, name), name.partition(":")[2]
    file = path.relative_to(root).as_posix()
    defined = dict(_definitions(_parsed(path, file)))
    if function not in defined and not {"*", "__getattr__"} & defined.keys():
        known = [each for each, node in defined.items() if isinstance(node, _Function)]
        raise MilkrunError(f'{file} has no function "{function}"; {suggest(function, known) if known else "add it"}')
    node = defined.get(function)
    if isinstance(node, _Function) and not node.decorator_list and not _takes_one(node.args):
        message = f"milkrun calls this function with one argument; write def {function}(context)"
        raise ProjectError([Problem(file, node.lineno, message)])


def _parsed(path: Path, file: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python says them again when it runs the file.
            return ast.parse(path.read_bytes(), file)
    except OSError as error:
        raise MilkrunError(f"cannot read {file}: {error.strerror}") from error
    except SyntaxError as error:
        raise ProjectError([Problem(file, error.lineno or 1, f"syntax error: {error.msg}")]) from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise ProjectError([Problem(file, 1, f"Python cannot read this file: {error or 'too complex'}")]) from error


def _definitions(module: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    """Each name that the module binds, also under an `if` or a `try`, in their order."""
    waiting: list[ast.AST] = [module]
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name, node
            case ast.alias():
                yield node.asname or node.name, node
            case ast.Name(ctx=ast.Store()):
                yield node.id, node
            case ast.Call(func=ast.Name(id="globals" | "setattr" | "exec")):  # It may bind any name.
                yield "*", node
            case _:
                waiting += reversed(list(ast.iter_child_nodes(node)))


def _takes_one(arguments: ast.arguments) -> bool:
    positional = len(arguments.posonlyargs) + len(arguments.args)
    has_room = positional > 0 or arguments.vararg is not None
    return has_room and positional - len(arguments.defaults) <= 1 and None not in arguments.kw_defaults
