"""Result types, errors, seeds and the executor."""
