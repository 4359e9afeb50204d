"""The default models, and adapters for the models that users bring."""
