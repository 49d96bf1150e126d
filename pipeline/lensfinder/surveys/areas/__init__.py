"""Areas of the sky that a search leaves out, or stays within."""
