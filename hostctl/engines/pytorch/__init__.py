"""Base classes for the engines that are built on PyTorch, as vLLM and SGLang are. This folder is no engine itself.

Such an engine is a Python package that loads Hugging Face checkpoints, divides them among GPUs by tensor and by layer,
and claims a share of each GPU, which it fills with a paged cache.
"""
