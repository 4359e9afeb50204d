"""Tables in and out, features and pools."""
