"""Writes the man page and the shells' completions from what a trun binary says of its commands."""
