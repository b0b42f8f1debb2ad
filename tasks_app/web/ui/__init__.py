"""The components that every template can use without loading anything."""
