"""One typed function for each command, which imports its work only when it is called."""
