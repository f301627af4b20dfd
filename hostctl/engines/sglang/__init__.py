"""All that hostctl knows about SGLang."""
