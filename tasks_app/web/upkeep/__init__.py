"""Retention and erasure, under Settings."""
