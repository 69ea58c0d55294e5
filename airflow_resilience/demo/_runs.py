"""What a DAG run left in Airflow's metadata database and log folders."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Query = Callable[[str, tuple[Any, ...]], list[tuple[Any, ...]]]
#: A task_id, or (task_id, map_index) for a mapped task.
TaskKey = str | tuple[str, int]


@dataclass(frozen=True)
class Run:
    """Each attribute is read anew. The columns used are the same in every supported Airflow."""

    dag_id: str
    run_id: str
    query: Query
    log_folders: Callable[[], Iterable[Path]]

    @property
    def state(self) -> str:
        return str(self._rows("state", "dag_run")[0][0])

    @property
    def states(self) -> dict[TaskKey, str | None]:
        return self._by_task("state", "task_instance")

    @property
    def tries(self) -> dict[TaskKey, int]:
        return self._by_task("try_number", "task_instance")

    def xcom(self, task: TaskKey, key: str = "return_value") -> Any:
        """The value as it is stored, or ``None``."""
        rows = self._rows("task_id, map_index, key, CAST(value AS text)", "xcom")
        stored = [json.loads(row[3]) for row in rows if (_key(*row[:2]), row[2]) == (task, key)]
        return stored[0] if stored else None

    def rendered(self, task: TaskKey) -> Any:
        """The template fields, as the UI shows them."""
        fields = self._by_task("CAST(rendered_fields AS text)", "rendered_task_instance_fields")
        return json.loads(fields[task])

    def log(self, task_id: str = "*") -> str:
        """The JSON lines of every try of a task, or of all tasks, and of their triggers."""
        pattern = f"dag_id={self.dag_id}/run_id={self.run_id}/task_id={task_id}/**/*.log"
        paths = (path for folder in self.log_folders() for path in sorted(folder.glob(pattern)))
        return "".join(path.read_text(errors="replace") for path in paths)

    def events(self, name: str, task_id: str = "*") -> list[dict[str, Any]]:
        """The fields of each ``resilience.<name>`` in the logs."""
        # The last piece is empty, or a line that is still being written.
        lines = (json.loads(line) for line in self.log(task_id).split("\n")[:-1] if "resilience." in line)
        return [line for line in lines if line.get("event") == f"resilience.{name}"]

    def _by_task(self, column: str, table: str) -> dict[TaskKey, Any]:
        rows = self._rows(f"task_id, map_index, {column}", table)
        return {_key(task_id, map_index): value for task_id, map_index, value in rows}

    def _rows(self, columns: str, table: str) -> list[tuple[Any, ...]]:
        sql = f"SELECT {columns} FROM {table} WHERE dag_id = %s AND run_id = %s"
        return self.query(sql, (self.dag_id, self.run_id))


def _key(task_id: str, map_index: int) -> TaskKey:
    return task_id if map_index < 0 else (task_id, map_index)
