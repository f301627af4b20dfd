"""`rename` and `move`: a service gets another name, host or card, and stays the same service."""
