"""The action-rules package, CSV to JSON: DATA FLEXIBLE MIN_COUNT MIN_CONFIDENCE OUTPUT. Prints how many."""

import sys

import pandas as pd
from action_rules import ActionRules

path, flexible, count, confidence, output = sys.argv[1:]
table = pd.read_csv(path)
stable = [name for name in table if name not in ("churn", *flexible.split(","))]
miner = ActionRules(0, 1, int(count), float(confidence), int(count), float(confidence))
miner.fit(table, stable, flexible.split(","), "churn", "yes", "no")
with open(output, "w") as file:
    file.write(miner.get_rules().get_export_notation())
print(len(miner.get_rules().action_rules))
