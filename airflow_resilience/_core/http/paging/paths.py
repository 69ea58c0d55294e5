"""What the shape of a JMESPath expression tells about a page."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

from airflow_resilience._core.jmespath_exact import Expression
from airflow_resilience._core.jsonpath import JsonPath

Node = dict[str, Any]

_CHAINS = ("subexpression", "index_expression")
_RESHAPERS = ("projection", "filter_projection", "flatten", "pipe")
_KEEPS_EVERY_ITEM = {
    *_CHAINS,
    *("field", "identity", "current", "projection", "flatten"),
    *("multi_select_dict", "multi_select_list", "key_val_pair"),
}


class PagePath(JsonPath):
    @cached_property
    def steps(self) -> tuple[str | int, ...] | None:
        """The keys and indexes of a path such as ``data[-1].id``; ``None`` if it computes something."""
        if self.keys is not None:
            return self.keys
        nodes = list(_nodes(self._compiled.tree))
        if any(node["type"] not in (*_CHAINS, "field", "index", "identity", "current") for node in nodes):
            return None
        return tuple(node["value"] for node in nodes if node["type"] in ("field", "index"))

    @cached_property
    def one_for_each_item(self) -> bool:
        """Whether it is like ``edges[].node``, where JMESPath silently drops an item that has no match."""
        kinds = [] if self.keys is not None else [node["type"] for node in _nodes(self._compiled.tree)]
        return kinds.count("projection") == 1 and _KEEPS_EVERY_ITEM.issuperset(kinds)

    def listing(self, document: Any) -> Any:
        """The list that it filters or unnests, which is what the API counts: ``data`` for ``data[?paid]``."""
        return self.search(document) if self._listing is None else self._listing.search(document)

    @cached_property
    def _listing(self) -> Expression | None:
        if self.keys is not None:
            return None
        listing = Expression(self.expression, self.option)
        listing.tree = _without_reshaping(listing.tree)
        return listing


@lru_cache(maxsize=256)
def page_path(expression: str, option: str = "path") -> PagePath:
    path = PagePath(expression, option)
    path.checked()
    return path


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in node["children"]:
        if isinstance(child, dict):  # A slice's children are numbers.
            yield from _nodes(child)


def _without_reshaping(node: Node) -> Node:
    if node["type"] in _RESHAPERS:
        return _without_reshaping(node["children"][0])
    if node["type"] == "subexpression":
        *parents, last = node["children"]
        return {**node, "children": [*parents, _without_reshaping(last)]}
    return node
