"""What users' programs may name is a list that changes only on purpose."""

import ast
import importlib
from pathlib import Path
from types import FunctionType

import airflow.sdk
import pytest

from tests.release.public_api import describe, options_and_commands, public_modules

NEEDS_RETRY_POLICIES = "airflow_resilience.retry_policy"
LEFT_OUT = () if hasattr(airflow.sdk, "RetryPolicy") else (NEEDS_RETRY_POLICIES,)
MODULES = [name for name in public_modules() if name not in LEFT_OUT]


def test_the_public_interface_is_the_recorded_one():
    recorded = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    current = [*(line for name in MODULES for line in describe(name)), *options_and_commands()]
    assert current == [line for line in recorded if not line.startswith(LEFT_OUT)]


@pytest.mark.parametrize("name", MODULES)
def test_a_public_module_says_what_is_public_and_documents_it(name):
    module = importlib.import_module(name)
    has_code = len(ast.parse(Path(module.__file__).read_text()).body) > 1
    assert hasattr(module, "__all__") or not has_code
    exported = {each: getattr(module, each) for each in getattr(module, "__all__", ())}
    defined = {each: value for each, value in exported.items() if isinstance(value, type | FunctionType)}
    assert [each for each, value in defined.items() if not value.__doc__] == []
