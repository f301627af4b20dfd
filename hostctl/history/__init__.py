"""The record of events, and the wiki that is written from it."""
