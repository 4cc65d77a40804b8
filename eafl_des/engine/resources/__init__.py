"""The resources that serve jobs: CPUs, radio links and the backhaul."""
