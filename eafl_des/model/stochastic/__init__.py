"""The mean and variance of round and run lengths under jitter, sampling and random churn (docs/expectation.md).

Both the expectation in `analytic` and the plan for uncertainty in `planning` use them. Clients lie along the last axis.
"""
