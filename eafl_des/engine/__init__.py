"""The SimPy processes: one per client, the server's trainer, the aggregator, and the coordinator of the rounds."""
