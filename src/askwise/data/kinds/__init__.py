"""Columns of molecules, sequences, text, images and embeddings: recognising them, and describing each cell."""
