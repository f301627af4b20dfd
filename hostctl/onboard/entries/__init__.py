"""A service that was found becomes a runtime, a model and a service of the inventory."""
