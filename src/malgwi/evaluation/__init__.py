"""Error rates, confidence metrics and the HTML report."""
