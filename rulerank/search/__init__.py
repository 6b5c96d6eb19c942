"""Itemset and rule search, and support counting."""
