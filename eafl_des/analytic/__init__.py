"""Delays from formulas. This package and the engine cannot import each other, so their agreement is a check."""
