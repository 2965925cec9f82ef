"""Seeded single layers and short chains, at awkward sizes, for every builder of the QNN backend."""
