"""Reaching the agent on a host."""
