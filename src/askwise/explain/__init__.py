"""What a fitted model can say of its picks."""
