"""The rules that turn a fleet, and what was observed of it, into findings. `run.py` lists them."""
