"""Reading of image sets as tables."""
