"""The frozen, validated model of hosts, GPUs and services."""
