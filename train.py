"""Train and score a model: python train.py encoder=spaattn category=stationary"""

from onocap.cli.console import report_errors
from onocap.cli.train import train

if __name__ == "__main__":
    with report_errors():
        train()
