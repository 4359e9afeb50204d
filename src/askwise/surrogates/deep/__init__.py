"""PyTorch and Keras networks. Neither library is imported until the user brings a model of it."""
