"""The offloading problem, its interior-point solver, and the plans made from its solution."""
