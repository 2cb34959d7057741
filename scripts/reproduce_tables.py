"""Rebuild the papers' tables: python scripts/reproduce_tables.py [--quick] --out DIR"""

from onocap.cli.console import report_errors
from onocap.cli.train import reproduce

if __name__ == "__main__":
    with report_errors():
        reproduce()
