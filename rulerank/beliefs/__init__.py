"""Beliefs bound to data, and the rules that violate them."""
