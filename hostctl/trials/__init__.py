"""`hostctl try`: running a service or a pasted command for a set time, and ending or keeping that."""
