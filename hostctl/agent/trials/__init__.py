"""The end of a trial, and the call that lists them. A change begins or keeps one: see `transaction/trials.py`."""
