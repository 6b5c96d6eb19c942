"""ripper.py TRAIN TEST TARGET: fit wittgenstein's RIPPER for the rarer class; print accuracy, rules and
the seconds spent on TEST."""

import sys
import time
import warnings

import pandas as pd
from wittgenstein import RIPPER

warnings.simplefilter("ignore")
train, target = pd.read_csv(sys.argv[1], keep_default_na=False), sys.argv[3]
rarer = train[target].value_counts().index[-1]
model = RIPPER(random_state=0)
model.fit(train, class_feat=target, pos_class=rarer)
learned = time.perf_counter()
test = pd.read_csv(sys.argv[2], keep_default_na=False)
right = model.predict(test.drop(columns=target)) == (test[target] == rarer)
print(right.mean(), len(model.ruleset_.rules), time.perf_counter() - learned)
