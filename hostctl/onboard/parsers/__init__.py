"""Unit, shell, container and Compose text becomes services. Text is parsed and never executed."""
