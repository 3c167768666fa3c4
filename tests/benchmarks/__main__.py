"""`python -m tests.benchmarks [NAME ...] [--quick]` runs the benchmarks behind docs/evidence/."""

import argparse
from importlib import import_module
from pathlib import Path

names = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "def main(" in path.read_text()
)
parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(names)}")
parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(names):
    parser.error(f"no such benchmark: {', '.join(unknown)}")
for name in arguments.names or names:
    print(f"\n## {name}\n", flush=True)
    import_module(f"tests.benchmarks.{name}").main(arguments.quick)
