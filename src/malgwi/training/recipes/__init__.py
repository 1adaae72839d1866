"""One module per recipe, and code common to the codebook recipes. `neural` is a separate package."""
