"""Results that show themselves: in sentences, as tables, as pictures and as a page."""
