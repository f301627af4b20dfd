"""`hostctl adopt`: a hand-written unit becomes a managed service."""
