"""Write churn.csv: 4,000 synthetic subscribers.

Yearly contracts lower churn everywhere, and the plus plan does in the north only. Paper bills merely go
with being long-standing, and the newsletter and age bear on nothing.
"""

import random
from pathlib import Path

rng = random.Random(1)
lines = ["region,age,tenure,plan,contract,billing,newsletter,churn\n"]
for _ in range(4000):
    region = rng.choice(["north", "south", "west"])
    tenure = rng.choice(["new", "long-standing"])
    plan = "plus" if rng.random() < 0.4 else "basic"
    contract = "yearly" if rng.random() < 0.35 else "monthly"
    billing = "paper" if rng.random() < (0.15 if tenure == "new" else 0.75) else "online"
    risk = 0.06 + 0.2 * (tenure == "new") + 0.16 * (contract == "monthly")
    risk += 0.35 * (region == "north" and plan == "basic")
    cells = [region, rng.randint(18, 80), tenure, plan, contract, billing, rng.choice(["weekly", "none"])]
    lines.append(",".join(map(str, [*cells, "yes" if rng.random() < risk else "no"])) + "\n")
Path(__file__).with_name("churn.csv").write_text("".join(lines))
