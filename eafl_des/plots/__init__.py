"""Static figures and the interactive report."""
