"""Run every benchmark, or the named ones, and print a Markdown table."""

import argparse
from importlib import import_module
from pathlib import Path

folder = Path(__file__).parent
names = sorted(p.stem for p in folder.glob("[!_]*.py") if "\ndef measure(" in p.read_text("utf-8"))

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
parser.add_argument("--quick", action="store_true", help="only check that they run")

if __name__ == "__main__":
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(names)}")
    print("| Feature | Interface | Input | Result | Ratio | Baseline |\n|---|---|---|---|---|---|")
    for name in options.names or names:
        for row in import_module(f"benchmarks.{name}").measure(options.quick):
            ratio = "" if row.ratio is None else f"{row.ratio:.3g}x"
            cells = row.feature, row.interface, row.size, row.result, ratio, row.baseline
            print(f"| {' | '.join(cells)} |", flush=True)
