"""The public functions: plan, simulate, validate, replay and compare."""
