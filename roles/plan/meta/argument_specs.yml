argument_specs:
  main:
    short_description: Observe each host once, check the whole inventory, and plan
    options:
      hostctl_gpus:
        type: dict
        description: The cards that services may use, by name.
      hostctl_mounts:
        type: list
        elements: path
        description: Nothing is downloaded or started while one of these is not mounted.
