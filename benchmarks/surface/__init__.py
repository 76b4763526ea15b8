"""The rows of whole_surface.py."""
