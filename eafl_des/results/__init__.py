"""A run's tables, their comparison with the prediction, and saving and opening them."""
