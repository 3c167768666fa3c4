"""A simulated plant run by the agent's own core, beside its twin that runs alone."""
