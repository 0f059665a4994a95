"""The invariance paper's tasks, each with several domains, and the agents that learn them."""
