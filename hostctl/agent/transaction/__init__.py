"""One change to a host: try it, prove it, and then commit it or bring back what ran before."""
