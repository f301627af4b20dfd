argument_specs:
  main:
    short_description: Bring the hosts of a play to what the inventory says
    options:
      hostctl_run:
        type: dict
        description: What this one run does.
        options:
          services:
            type: list
            elements: str
            description: Only these services, each as NAME or HOST/NAME.
          overwrite:
            type: bool
            description: Replace hand-edited units, and keep a copy of each on its host.
          reason:
            type: str
            description: Why, for the history.
