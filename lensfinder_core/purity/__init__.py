"""How many of the best objects are lenses: from the scores alone, and from graded samples."""
