"""Prints the public names, signatures, options and commands, one a line."""

import importlib
import inspect
from pathlib import Path

import airflow_resilience

PACKAGE = Path(airflow_resilience.__file__).parent
_IN_NEWER_PROVIDERS_ONLY = {"config", "session"}


def public_modules():
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if not any(part.startswith("_") for part in parts):
            yield ".".join(parts)


def describe(module_name):
    module = importlib.import_module(module_name)
    for name in sorted(getattr(module, "__all__", ())):
        value, path = getattr(module, name), f"{module_name}.{name}"
        if inspect.isclass(value):
            yield from _describe_class(path, value)
        else:
            yield path + (_signature(value) if inspect.isfunction(value) else "")


def _describe_class(path, kind):
    """What Airflow's base classes add is Airflow's to keep, so only our own classes are read."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith(airflow_resilience.__name__)]
    yield path
    for base in ours:
        if "__init__" in vars(base) and not getattr(base, "_is_protocol", False):
            yield f"{path}{_signature(base.__init__)}"
    inherited = _members(set(kind.__mro__) - set(ours)) - _IN_NEWER_PROVIDERS_ONLY
    for name in sorted(_members(ours) - inherited):
        member = getattr(kind, name, None)
        yield f"{path}.{name}{_signature(member) if inspect.isroutine(member) else ''}"


def _members(classes):
    names = {name for kind in classes for name in (*vars(kind), *vars(kind).get("__dataclass_fields__", ()))}
    return {name for name in names if not name.startswith("_")}


def _signature(function):
    """Without annotations, which Python's versions print differently."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_stable(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def _stable(default):
    return ... if " at 0x" in repr(default) or "<class 'aiohttp" in repr(default) else default


def options_and_commands():
    from airflow_resilience._provider_info import OPTIONS
    from airflow_resilience.cli._commands import COMMANDS

    for name, (_, default, _) in OPTIONS.items():
        yield f"[resilience] {name} = {default or ''}".strip()
    for command in COMMANDS:
        yield f"airflow-resilience {command.name}"
        for flag, settings in command.options:
            yield f"airflow-resilience {command.name} {flag} {'|'.join(settings.get('choices', ()))}".strip()


if __name__ == "__main__":
    print(*(line for name in public_modules() for line in describe(name)), *options_and_commands(), sep="\n")
