"""Getting runtimes and models onto the host, beside whatever is serving. Nothing here stops a service.

A need is a JSON object with an `id`, a `kind` (pip, git, image, hub or checksum), a `label` and what its kind requires.
"""
