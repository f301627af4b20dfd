"""All that hostctl knows about llama.cpp."""
