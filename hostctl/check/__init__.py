"""`hostctl check`, and the findings that block a deploy."""
