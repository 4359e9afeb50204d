"""The models: askwise's own, and adapters for those that users bring."""
