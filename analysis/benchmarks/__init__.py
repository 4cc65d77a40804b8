"""The parts of benchmark.py. Each part is a generator of `Row`s."""
