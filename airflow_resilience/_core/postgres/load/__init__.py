"""Loads that are whole or absent.

Rows are read (``reading``), turned into COPY text (``encoding``) and spooled. ``engine`` takes them from
there into a table, in the way of one of three writers: ``merging``, ``replacing`` or ``building``.
"""

from airflow_resilience._core.postgres.load.api import is_loaded, swap_partition, upsert
from airflow_resilience._core.postgres.load.options import Run

__all__ = ["Run", "is_loaded", "swap_partition", "upsert"]
