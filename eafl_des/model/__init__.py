"""Frozen types, protocols and equations, which every other package shares."""
