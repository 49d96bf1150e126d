"""Models as they are stored, and as a worker runs them. The shipped ones lie in `shipped/`."""
