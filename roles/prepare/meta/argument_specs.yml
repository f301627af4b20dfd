argument_specs:
  main:
    short_description: Build, pull, download and verify the runtimes and models that enabled services lack
    options:
      hostctl_runtimes:
        type: dict
        description: The runtimes, by name. Each has an engine, and exactly one of path, pip, git and image.
      hostctl_models:
        type: dict
        description: The models, by name. Each has exactly one of path and hf.
      hostctl_hf_home:
        type: path
        description: The Hugging Face cache that downloads go into. Without it, /var/lib/huggingface.
      hostctl_hf_endpoint:
        type: str
        description: A mirror of the Hugging Face hub.
      hostctl_hf_token:
        type: str
        no_log: true
        description: For gated and private repositories.
