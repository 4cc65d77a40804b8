"""Real training, driven by update batches from the engine or from a saved timeline."""
