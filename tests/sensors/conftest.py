import pytest

from airflow_resilience._core.guard import parking


@pytest.fixture(autouse=True)
def prompt_triggers(monkeypatch):
    """Without a scheduler there is no race for a trigger to wait out."""
    monkeypatch.setattr(parking, "SHORTEST_PARK", 0.0)
