"""A DAG as the rules see it, and what they report."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from airflow_resilience.audit._loading import origin_of
from airflow_resilience.audit._source import (
    Place,
    SourceFile,
    is_users,
    keyword,
    literal,
    name_of,
    source_file,
)
from airflow_resilience.audit._tasks import TaskView

_ASSET = ("asset", "multi")


class Hit(NamedTuple):
    message: str
    task: TaskView | None = None
    #: By default, where the task or the DAG is defined.
    place: Place | None = None
    #: By default, the rule's usual one.
    fix: str | None = None


class DagView:
    def __init__(self, dag: Any, root: Path, neighbours: Mapping[str, DagView]) -> None:
        self.dag = dag
        #: The DAGs that are audited together, by id.
        self.neighbours = neighbours
        self._root = root
        self._origin = origin_of(dag)

    @cached_property
    def tasks(self) -> list[TaskView]:
        recorded = self._origin.tasks if self._origin else {}
        return [TaskView(task, self._root, self.place, recorded.get(task.task_id)) for task in self.dag.tasks]

    @cached_property
    def files(self) -> list[SourceFile]:
        """Its own file, and the user's modules that it imports or whose functions it runs."""
        paths = [self.dag.fileloc]
        for path in paths:
            imported = (each for each in source_file(path).imported_paths() if is_users(each, self._root))
            paths += [each for each in dict.fromkeys(imported) if each not in paths]
        return [source_file(path) for path in paths]

    @cached_property
    def place(self) -> Place:
        recorded = self._origin.place if self._origin else None
        file = source_file(recorded.file if recorded else self.dag.fileloc)
        named = [node for node in _constructions(file) if self.dag.dag_id in _ids(file, node)]
        return file.place(named[0]) if named else recorded or Place(self.dag.fileloc, 1)

    @cached_property
    def is_an_asset(self) -> bool:
        """``@asset`` makes a DAG that takes neither ``catchup`` nor ``dagrun_timeout``."""
        file = source_file(self.place.file)
        return any(
            name_of(node) in _ASSET and node.lineno == self.place.line for node in _constructions(file)
        )

    @property
    def is_only_a_sketch(self) -> bool:
        """All its tasks are empty ones, which neither fail nor hang."""
        return bool(self.dag.tasks) and all(task.inherits_from_empty_operator for task in self.dag.tasks)

    def states(self, argument: str) -> bool:
        """Whether an argument is written out. Where the source leaves doubt, it is taken to be."""
        nodes = [node for file in self.files for node in file.nodes]
        if any(
            isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr == argument
            for node in nodes
        ):
            return True
        if self._origin:
            return argument in self._origin.arguments
        every = [(file, node) for file in self.files for node in _constructions(file)]
        own = [node for file, node in every if self.dag.dag_id in _ids(file, node)] or [
            node for _, node in every
        ]
        return not own or any(
            each.arg in (argument, None) for node in own for each in getattr(node, "keywords", ())
        )


def _constructions(file: SourceFile) -> list[ast.expr]:
    """``DAG(...)`` calls, and the decorators that make a DAG."""
    decorators = [each for node in file.nodes for each in getattr(node, "decorator_list", ())]
    return [
        *(call for call in file.calls if name_of(call) == "DAG"),
        *(each for each in decorators if name_of(each) in ("dag", *_ASSET)),
    ]


def _ids(file: SourceFile, node: ast.expr) -> list[object]:
    given = (
        [*node.args[:1], keyword(node, "dag_id"), keyword(node, "name")] if isinstance(node, ast.Call) else []
    )
    return [literal(each) for each in given if each] or [getattr(file.parent(node), "name", None)]
