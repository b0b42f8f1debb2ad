"""The pages under /providers/."""
