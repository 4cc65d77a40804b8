"""Parsing of scenario files, units and trace formats into one validated, immutable description."""
