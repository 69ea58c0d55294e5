"""What went wrong, in the forms that channels need."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any

_FORMAT_VERSION = 1

#: code: (what it is called, what to do)
KINDS = {
    "task_timeout": (
        "The task timed out",
        "See in the log where it stood. If the work has grown, raise its timeout.",
    ),
    "run_timeout": (
        "The run timed out",
        "Its unfinished tasks were skipped, so their data is missing. Find the slow one, then clear the run.",
    ),
    "run_late": (
        "The run is late",
        "See which task it is waiting for, and tell those who need its data.",
    ),
    "sensor_timeout": (
        "A sensor's condition never came",
        "Ask whoever produces what it waits for. Once that is there, clear the task.",
    ),
    "dependency_down": (
        "A dependency is down",
        "Check that service and the network to it. Once it is back, clear all tasks that failed meanwhile.",
    ),
    "rate_limited": (
        "A dependency is rate-limiting",
        "Once the quota is renewed, clear all tasks that failed meanwhile. If it recurs, lower rate_limit.",
    ),
    "no_capacity": (
        "There was no capacity",
        "Check that the workers are up and have free slots and memory. Clear the task unless it is retried.",
    ),
    "bad_data": (
        "The data is bad",
        "Running it again will not help. Have the data corrected at its source, then clear the task.",
    ),
    "bad_configuration": (
        "The configuration or the credentials are wrong",
        "Running it again will not help. Correct the Connection, setting or argument, then clear the task.",
    ),
    "refused": (
        "A dependency refused the work or reported a failure",
        "The service is up. See what it objects to before you clear the task.",
    ),
    "outcome_unknown": (
        "A write may or may not have taken effect",
        "Look at the other side before you clear the task, or the write may be applied twice.",
    ),
    "unknown": ("The cause is not known", "Read the log."),
}


@dataclass(frozen=True)
class Diagnosis:
    """What the templates of a ``via`` notifier see as ``diagnosis``. It holds no secret."""

    code: str
    #: The particulars, in a sentence or two.
    detail: str
    dag_id: str
    run_id: str
    url: str
    task_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    will_retry: bool = False
    conn_id: str | None = None

    @property
    def title(self) -> str:
        where = self.dag_id if self.task_id is None else f"{self.dag_id}.{self.task_id}"
        return f"{KINDS[self.code][0]}: {where}" + ("" if self.map_index is None else f"[{self.map_index}]")

    @property
    def message(self) -> str:
        return f"{self.title}. {self.detail}"

    @property
    def action(self) -> str:
        if self.will_retry and self.code != "outcome_unknown":
            return "Nothing yet: Airflow will try the task again."
        return KINDS[self.code][1]

    @property
    def text(self) -> str:
        connection = [f"Connection: {self.conn_id}"] if self.conn_id else []
        lines = [self.title, self.detail, *connection, f"Run: {self.run_id}", f"What to do: {self.action}"]
        return "\n".join([*lines, self.url])

    @property
    def slack(self) -> str:
        """``text``, in which an upstream's words can make no mention and no disguised link."""
        return html.escape(self.text, quote=False)

    @property
    def html(self) -> str:
        title, *lines, url = html.escape(self.text).split("\n")
        return f'<p><b>{title}</b></p><p>{"<br>".join(lines)}</p><p><a href="{url}">Open in Airflow</a></p>'

    def to_dict(self) -> dict[str, Any]:
        """The error envelope, and beside it what a receiver routes by."""
        fields = {name: value for name, value in vars(self).items() if name not in ("code", "detail")}
        return {
            "version": _FORMAT_VERSION,
            "error": {"code": self.code, "message": self.message},
            "action": self.action,
            **fields,
            "text": self.slack,
        }
