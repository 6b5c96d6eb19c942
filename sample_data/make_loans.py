"""Write loans.csv, 3,000 synthetic loans, and applicants.csv, five more whose risk is not known.

A loan mostly goes bad after two late payments, with high debt on a low salary, or when a tenant is new
in the job. Age and region bear on nothing.
"""

import random
from pathlib import Path

rng = random.Random(1)
HEADER = "age,region,salary,debt,late_payments,years_employed,home"


def loan() -> tuple[str, str]:
    salary, debt, years = 5 * rng.randint(4, 20), 5 * rng.randint(0, 12), rng.randint(0, 15)
    late = rng.choices(range(5), [65, 22, 7, 4, 2])[0]
    home = rng.choice(["owned", "mortgaged", "rented"])
    risky = late >= 2 or (debt >= 35 and salary < 50) or (home == "rented" and years < 3)
    cells = [rng.randint(33, 70), rng.choice(["north", "south", "west"]), salary, debt, late, years, home]
    return ",".join(map(str, cells)), "bad" if rng.random() < (0.85 if risky else 0.06) else "good"


loans = [f"{HEADER},risk", *(",".join(loan()) for _ in range(3000))]
Path(__file__).with_name("loans.csv").write_text("\n".join(loans) + "\n")
Path(__file__).with_name("applicants.csv").write_text(
    "\n".join([HEADER, *(loan()[0] for _ in range(5))]) + "\n"
)
