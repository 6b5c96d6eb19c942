"""Ratings, and the interest model learned from them."""
