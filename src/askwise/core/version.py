"""The release."""

VERSION = "0.3.0"

JSON_VERSION = 1  # of what every command's --json prints
