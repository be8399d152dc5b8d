"""`mtdepth report`: how wrong some models are, and where."""
