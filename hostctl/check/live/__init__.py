"""`check --live`: the findings that need a look at the hosts."""
