"""Drive a rig safely in real time, and keep what happened."""
