"""Seeded random graphs: shared values and weights, views, writes, state, control flow, dynamic sizes and schemes."""
