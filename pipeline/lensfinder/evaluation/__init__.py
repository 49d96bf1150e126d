"""How well a model does on cutouts whose truth is known."""
