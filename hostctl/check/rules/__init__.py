"""The rules that turn a fleet, and what was observed of it, into findings. They contact no host. `run.py` lists them."""
