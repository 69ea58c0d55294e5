"""credentials. It reads source, since an object cannot tell a literal from a value that was looked up."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from airflow_resilience.audit._dags import DagView, Hit
from airflow_resilience.audit._source import Place, SourceFile, keyword, literal, name_of

_PASSWORD = r"pass(?:word|wd|phrase)|pwd|senha|(?<![a-z])pass"
_KEY = (
    r"(?:api|access|secret|private|subscription|auth|account|license)[-_]?key|(?:client|api|app)[-_]?secret"
)
_SECRET_NAME = re.compile(rf"(?:(?P<password>{_PASSWORD})|(?P<key>{_KEY})|secret|token|authorization)$", re.I)
_NOT_SECRET_NAME = re.compile(
    r"(?:page|next|continuation|pagination|request|client|idempotency|sync|start)[-_]?token$", re.I
)
_PLACEHOLDER = re.compile(
    r"\{[{%\w]*\}|\{[{%]|^\$[\w{(]|%\(?\w*\)?s$|^<.*>$|^\[.*\]$|^(.)\1*$|^[/~]|^\./|^arn:|^projects/|://"
    r"|\.(?:json|pem|txt)$"
    r"|^(?-i:[A-Z]+(?:_[A-Z0-9]+)+)$|your[-_ ]|example|placeholder|dummy|redacted"
    r"|^(?:none|null|true|false|todo)$",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[a-z]+(?:[-_./][a-z]+)*|[A-Za-z]{1,15}")
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) ", re.IGNORECASE)
_IN_TEXT = {
    "A password in a URL": re.compile(r"://[^\s/:@]*:([^\s/@]+)@"),
    "A bearer token": re.compile(r"\b(?:Bearer|Basic) ((?=[\w.~+/=-]*[\d=])[\w.~+/=-]{8,})"),
    "A password": re.compile(
        r"(?:password=|\bpwd=|--password |\b(?:identified by|(?:with|login|encrypted) password) (?='))"
        r"['\"]?([^\s'\"&;,)]+)"
        r"|\bcurl\b[^\n]*? (?:-u|--user) ['\"]?[^\s:]+:([^\s'\"]+)",
        re.IGNORECASE,
    ),
    "A key or token": re.compile(
        r"(?i:(?:api[-_]?key|access_key|secret|token)(?:=|: )['\"]?)((?=[\w+/.-]*\d)[\w+/.-]{12,})"
        r"|\b(AKIA[0-9A-Z]{16}|gh[pousr]_\w{30,}|github_pat_\w{30,}|xox[abp]-[\w-]{10,}|[sr]k_live_\w{10,}|AIza[\w-]{35})"
        r"|\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})|hooks\.slack\.com/services/(T\w+/B\w+/\w{16,})"
        r"|-----BEGIN [A-Z ]*PRIVATE KEY-----\s+([\w+/=]{16,})"
    ),
}


class Secret(NamedTuple):
    #: Never holds the value.
    message: str
    value: str
    place: Place
    node: ast.AST


def credentials(dag: DagView) -> Iterator[Hit]:
    for file in dict.fromkeys([*dag.files, *(code.file for task in dag.tasks for code in task.code)]):
        for secret in secrets_in(file):
            owner = next((task for task in dag.tasks if task.contains(file, secret.node)), None)
            yield Hit(secret.message, owner, secret.place)
    for task in dag.tasks:
        for text in task.templates:
            for what, found in _in_text(text.value) if text.place else ():
                line = text.value.count("\n", 0, found.start()) + 1
                yield Hit(f"{what} is written out here.", task, text.place and text.place._replace(line=line))


@functools.lru_cache(maxsize=256)
def secrets_in(file: SourceFile) -> list[Secret]:
    found: dict[ast.AST, Secret] = {}
    for name, node in (pair for each in file.nodes for pair in _named_values(each)):
        if isinstance(value := literal(node), str) and _is_secret(name, value):
            found[node] = Secret(
                f"The value of {name[-60:]!r} is written out here.", value, file.place(node), node
            )
    for node in file.nodes:
        if isinstance(value := literal(node), str) and not _is_documentation(file, node):
            for what, match in _in_text(value):
                secret = Secret(
                    f"{what} is written out here.", match[match.lastindex or 0], file.place(node), node
                )
                found.setdefault(node, secret)
    return list(found.values())


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.keyword):
        yield node.arg or "", node.value
        if node.arg == "auth" and isinstance(node.value, ast.Tuple) and len(node.value.elts) == 2:
            yield "password", node.value.elts[1]
    elif isinstance(node, ast.Dict):
        yield from ((str(literal(key)), value) for key, value in zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield (
                str(literal(target.slice)) if isinstance(target, ast.Subscript) else name_of(target),
                node.value,
            )
    elif isinstance(node, ast.arguments):
        pairs = [
            *zip(node.args[::-1], node.defaults[::-1], strict=False),
            *zip(node.kwonlyargs, node.kw_defaults, strict=True),
        ]
        yield from ((parameter.arg, default) for parameter, default in pairs if default)
    elif isinstance(node, ast.Call):
        yield from _named_by_call(node)


def _named_by_call(call: ast.Call) -> Iterator[tuple[str, ast.AST]]:
    second = call.args[1] if len(call.args) == 2 else keyword(call, "default")
    if second is None or not call.args:
        return
    if name_of(call) in ("getenv", "get", "set", "setdefault"):  # A fallback is as public as any literal.
        yield str(literal(call.args[0])), second
    elif name_of(call).endswith(("BasicAuth", "DigestAuth")):
        yield "password", second


def _is_secret(name: str, value: str) -> bool:
    kind = _SECRET_NAME.search(name)
    value = _SCHEME.sub("", value)
    if not kind or _NOT_SECRET_NAME.search(name) or not value or _PLACEHOLDER.search(value):
        return False
    if re.search(r"\s", value):
        return False  # A prompt or a description.
    if kind["password"]:
        return len(value) >= 4 and (name, value) != ("PASSWORD", "password")
    if _SECRET_NAME.search(value) and _WORDS.fullmatch(value):
        return False  # The name of a field, as in token="access_token".
    return len(value) >= 8 and bool(kind["key"] or not _WORDS.fullmatch(value))


def _in_text(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    for what, pattern in _IN_TEXT.items():
        for found in pattern.finditer(text):
            value = found[found.lastindex or 0]
            if (
                not _PLACEHOLDER.search(value)
                and value[0] not in "{%?:"
                and not _SECRET_NAME.fullmatch(value)
            ):
                yield what, found


def _is_documentation(file: SourceFile, node: ast.AST) -> bool:
    parent = file.parent(node)
    return isinstance(parent, ast.Expr) or getattr(parent, "arg", None) in ("doc_md", "doc", "description")
