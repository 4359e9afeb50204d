"""The one loader: from rows, files and options to a problem."""
