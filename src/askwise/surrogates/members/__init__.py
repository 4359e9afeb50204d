"""The members of the default ensemble, one family a file."""
