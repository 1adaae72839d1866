"""English G2P: dictionary lookup, letter-to-sound for out-of-vocabulary words, and number verbalization."""
