"""Changing services: the plan, the units, and the rollout that applies them to hosts."""
