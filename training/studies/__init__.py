"""Experiments of many runs each, and the runner that they share."""
