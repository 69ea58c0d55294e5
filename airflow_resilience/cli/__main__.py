import sys

from airflow_resilience.cli import main

sys.exit(main())
