"""The decisions that the engine delegates: who takes part, who trains on what at which power, and when to stop."""
