"""Prototype sets and refitted ensembles, made from the grades of a site's own readers."""
