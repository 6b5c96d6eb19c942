"""Write sales.csv, 1,500 synthetic invoices of a kitchen shop with a few returns, and profits.csv."""

import random
from pathlib import Path

# Price and profit per unit.
EVERYDAY = {
    "coffee beans": (9.5, 3.1),
    "filters": (2.4, 1.1),
    "tea": (4.2, 1.9),
    "mug": (7.0, 3.4),
    "napkins": (1.8, 0.6),
    "candles": (3.5, 1.7),
    "tea towel": (5.0, 2.2),
    "sugar": (1.2, -0.1),
    "spatula": (6.0, 2.5),
    "jar": (3.0, 1.2),
}
COSTLY = {
    "espresso machine": (420.0, 96.0),
    "grinder": (135.0, 41.0),
    "milk jug": (14.0, 7.5),
    "chef's knife": (88.0, 35.0),
    "whetstone": (32.0, 15.0),
    "teapot": (26.0, 11.0),
}
BUNDLES = {
    ("espresso machine", "grinder", "milk jug"): 0.01,
    ("chef's knife", "whetstone"): 0.02,
    ("teapot", "tea"): 0.04,
    ("coffee beans", "filters"): 0.12,
}
PRODUCTS = EVERYDAY | COSTLY

rng = random.Random(1)
chances = {product: 0.7 / (rank + 3) for rank, product in enumerate(EVERYDAY)} | dict.fromkeys(COSTLY, 0.003)
invoices = []
while len(invoices) < 1500:
    bought = {product for product, chance in chances.items() if rng.random() < chance}
    for bundle, chance in BUNDLES.items():
        if rng.random() < chance:
            bought |= {product for product in bundle if rng.random() < 0.9}
    if bought:
        invoices.append({p: rng.choice([1, 1, 2, 3]) if p in EVERYDAY else 1 for p in sorted(bought)})
        if rng.random() < 0.02:
            invoices.append({rng.choice(sorted(bought)): -1})

sales = [
    f"{number},{product},{quantity},{PRODUCTS[product][0]:.2f}\n"
    for number, invoice in enumerate(invoices, 10001)
    for product, quantity in invoice.items()
]
profits = [f"{product},{profit:.2f}\n" for product, (_, profit) in PRODUCTS.items()]
Path(__file__).with_name("sales.csv").write_text("".join(["invoice,product,quantity,price\n", *sales]))
Path(__file__).with_name("profits.csv").write_text("".join(["product,profit\n", *profits]))
