"""`hostctl rollback`: `choice.py` says where to go, `edits.py` writes that down, and `workflow.py` goes there."""
