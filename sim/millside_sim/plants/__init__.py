"""The simulated mill and galvannealing line. They share no physics with the agent."""
