"""Write titanic_ratings.csv: synthetic ratings that favour high lift, with noise. Run it in this folder."""

import csv
import math
import random

from rulerank.commands.mine.command import mine
from rulerank.model.rule_syntax import Rule

noise = random.Random(0)
rules = mine("titanic.csv", target="survived", min_count=5).table().to_pylist()
with open("titanic_ratings.csv", "w", newline="") as file:
    file.write("# Synthetic: no person gave these ratings. They follow lift with some noise.\n")
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["rule", "rating"])
    for row in noise.sample(rules, 40):
        appeal = math.log2(row["lift"]) + noise.gauss(0, 0.3)
        writer.writerow([Rule(row["antecedent"], row["consequent"]), (appeal > 0.2) + (appeal > 0.8)])
