"""What a row is worth: the variance that it removes, its margin, or a confidence bound."""
