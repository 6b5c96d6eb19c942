"""Write baskets.csv: 3,000 synthetic shopping baskets, with a few recipes planted among random purchases."""

import random
from pathlib import Path

STAPLES = """milk bread eggs bananas butter apples cheese yogurt coffee potatoes onions chicken juice cereal carrots
rice tea biscuits ham crisps soap peppers jam tuna grapes soup honey batteries olives sponges"""
RECIPES = {
    ("pasta", "tomato sauce", "parmesan"): 0.06,
    ("tortillas", "avocado", "salsa", "limes"): 0.03,
    ("flour", "sugar", "baking powder"): 0.035,
    ("burgers", "buns", "charcoal", "ketchup"): 0.02,
    ("gin", "tonic"): 0.025,
    ("nappies", "baby wipes"): 0.04,
    ("nori", "soy sauce", "wasabi"): 0.012,
    ("mozzarella", "basil"): 0.02,
}

rng = random.Random(1)
chances = {item: 0.9 / (rank + 3) ** 0.9 for rank, item in enumerate(STAPLES.split())}
chances |= {item: 0.012 for recipe in RECIPES for item in recipe}
lines = []
while len(lines) < 3000:
    basket = {item for item, chance in chances.items() if rng.random() < chance}
    for recipe, chance in RECIPES.items():
        if rng.random() < chance:
            basket |= {item for item in recipe if rng.random() < 0.9}
    if basket:
        lines.append(",".join(rng.sample(sorted(basket), len(basket))) + "\n")
Path(__file__).with_name("baskets.csv").write_text("".join(lines))
