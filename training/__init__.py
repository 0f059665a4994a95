"""Turn a simulator into a policy."""
