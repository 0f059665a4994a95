"""Turn recordings into a rig description."""
