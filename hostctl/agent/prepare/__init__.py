"""Getting runtimes and models onto the host, beside whatever is serving. Nothing here stops a service.

`state` says which artifacts are missing. `scheduler` starts a transient unit for each one, and follows it. That unit
runs `worker`, which hands the artifact to `builds`, `images`, `hub_models` or `local_models`.
"""
