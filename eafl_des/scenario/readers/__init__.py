"""Readers that parse the bytes of input files into arrays."""
