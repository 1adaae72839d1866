"""Korean G2P: the standard pronunciation rules (표준 발음법), and verbalization of numbers and Latin letters."""
