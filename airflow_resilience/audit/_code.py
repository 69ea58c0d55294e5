"""The user's functions that a task runs: its callables, and those they call."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, MethodType, ModuleType

from airflow_resilience.audit._source import SourceFile, Text, is_users, source_file

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Code:
    """One function and its syntax tree."""

    def __init__(self, function: FunctionType, file: SourceFile, node: Definition) -> None:
        self.function = function
        self.file = file
        self.node = node
        self.nodes = list(ast.walk(node))

    def outside_values(self) -> Iterator[tuple[ast.AST, object]]:
        """What its names mean that come from a closure or a module."""
        closure = {}
        for name, cell in zip(
            self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # A variable that was never assigned.
                closure[name] = cell.cell_contents
        for node in self.nodes:
            if (value := self._resolve(node, closure)) is not None:
                yield node, value

    def texts(self) -> Iterator[Text]:
        yield from self.file.strings(self.node)
        for node, value in self.outside_values():
            if type(value) is str:
                yield Text(value, self.file.place(node))

    def _resolve(self, node: ast.AST, closure: dict[str, object]) -> object:
        if isinstance(node, ast.Name) and node.id not in self.function.__code__.co_varnames:
            return closure.get(node.id, self.function.__globals__.get(node.id))
        if (
            isinstance(node, ast.Attribute)
            and type(module := self._resolve(node.value, closure)) is ModuleType
        ):
            return vars(module).get(node.attr)  # Not getattr, which would run a module's lazy imports.
        return None


def reachable(callables: Iterable[object], root: Path) -> list[Code]:
    found: dict[FunctionType, Code | None] = {}
    waiting = list(callables)
    while waiting:
        function = function_of(waiting.pop(0))
        if function is not None and function not in found and is_users(function.__code__.co_filename, root):
            found[function] = code = _code_of(function)
            waiting += [value for _, value in code.outside_values()] if code else []
    return [code for code in found.values() if code]


def function_of(value: object) -> FunctionType | None:
    # By exact type, since isinstance would make a lazy proxy evaluate itself.
    if type(value) is functools.partial:
        return function_of(value.func)
    if type(value) is MethodType:
        return function_of(value.__func__)
    inner = inspect.unwrap(value) if type(value) is FunctionType else None
    return inner if type(inner) is FunctionType else None


def _code_of(function: FunctionType) -> Code | None:
    compiled = function.__code__
    file = source_file(compiled.co_filename)
    for node in file.nodes:
        if isinstance(node, Definition) and getattr(node, "name", "<lambda>") == compiled.co_name:
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            if first == compiled.co_firstlineno:
                return Code(function, file, node)
    return None
