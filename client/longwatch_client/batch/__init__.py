"""The `longwatch-batch` command."""
