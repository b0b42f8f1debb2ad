"""Saving profiles and providers, assigning them, trying them, and their import and export."""
