"""Write sites.csv: 2,000 synthetic survey sites, with a few links planted between land and wildlife.

Districts lie in regions. The Fens have too much marsh, and visitors crowd the hills of the south.
"""

import random
from pathlib import Path

DISTRICTS = {
    "north": {"Ashby": 5, "Birkdale": 2, "Corrie": 1},
    "east": {"Dunmere": 2, "Fens": 3},
    "south": {"Garth": 2, "Holt": 3},
    "west": {"Ings": 1, "Kirkby": 1},
}
LAND = {
    "climate": {"cold": 3, "mild": 5, "warm": 2},
    "terrain": {"hill": 3, "marsh": 1, "plain": 5, "coast": 1},
    "soil": {"chalk": 2, "clay": 4, "peat": 1, "sand": 3},
}
WILDLIFE = {
    "tree": ["ash", "beech", "birch", "oak"],
    "bird": ["crow", "finch", "lark", "robin"],
    "flower": ["clover", "daisy", "poppy", "thistle"],
}
LINKS = [
    ({"terrain": "marsh"}, {"tree": "willow", "bird": "heron"}),
    ({"climate": "cold", "terrain": "hill"}, {"tree": "pine"}),
    ({"climate": "warm", "soil": "chalk"}, {"flower": "orchid"}),
    ({"terrain": "coast"}, {"bird": "gull"}),
    ({"soil": "peat"}, {"flower": "thistle"}),
]

rng = random.Random(1)


def draw(weights):
    return rng.choices(list(weights), list(weights.values()))[0]


region_of = {district: region for region, districts in DISTRICTS.items() for district in districts}
sizes = {district: size for districts in DISTRICTS.values() for district, size in districts.items()}
lines = []
for _ in range(2000):
    district = draw(sizes)
    site = {"district": district, "region": region_of[district]}
    site |= {column: draw(weights) for column, weights in LAND.items()}
    if district == "Fens" and rng.random() < 0.3:
        site["terrain"] = "marsh"
    site |= {column: rng.choice(values) for column, values in WILDLIFE.items()}
    for land, wildlife in LINKS:
        if land.items() <= site.items() and rng.random() < 0.9:
            site |= wildlife
    crowded = (site["region"], site["terrain"]) == ("south", "hill")
    site["visitors"] = rng.randint(20, 80) * (4 if crowded else 1)
    lines.append(",".join(map(str, site.values())))
Path(__file__).with_name("sites.csv").write_text("\n".join([",".join(site), *lines, ""]))
