"""`outboard-mcrun`: `outboard neutron run` as one word, for programs that let their user name an mcrun."""

import sys

from outboard.cli import main as outboard


def main() -> None:
    sys.argv[1:1] = ["neutron", "run"]
    outboard.main()
