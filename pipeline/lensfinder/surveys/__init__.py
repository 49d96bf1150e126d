"""Read survey files as they come: from file names to tiles, blocks, objects and stamps."""
