"""Trained networks, rewritten to give the same output faster."""
