"""Keeps hidden fields and credentials out of all that a model gets, in results and errors alike. Does no I/O."""
