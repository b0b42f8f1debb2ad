"""Loopback stand-ins for the vendors' APIs, written from their references and not from the presets."""
