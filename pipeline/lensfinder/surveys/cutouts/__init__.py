"""Ready-made cutouts, and the tables that label them."""
