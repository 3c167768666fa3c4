"""The watch on measured data: models trained on the gas turbine's 2011 meet its later years, hour by hour.

Data: Kaya, Tüfekci and Uzun (2019), UCI Machine Learning Repository, doi:10.24432/C5WC95.
"""

import os
from pathlib import Path

from tests.benchmarks.timing import print_table
from tests.support.measured import watch_years


def main(quick: bool) -> None:
    data = Path(os.environ.get("MILLSIDE_DATA", Path(__file__).parents[3] / "shared" / "data"))
    if not data.is_dir():
        print(f"The public data sets are not in {data}; set MILLSIDE_DATA.")
        return
    years = [2012] if quick else [2012, 2013, 2014, 2015]
    rows = []
    for target in ("TEY", "NOX"):
        for name, rules in (("frozen", {"max_correction": 0}), ("corrected", {})):
            watched = watch_years(data, target, years, **rules)
            rows.append([target, name, *(f"{year.fallen_back:.0%} ({year.alarms})" for year in watched)])
    print("The share of hours on the fallback, and the number of alarms.\n")
    print_table(["Label", "Model", *map(str, years)], rows)
