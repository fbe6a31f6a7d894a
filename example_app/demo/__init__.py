"""Starts the shop and calls it as its clients would. Not a part of the shop itself."""
