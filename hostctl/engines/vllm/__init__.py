"""All that hostctl knows about vLLM."""
