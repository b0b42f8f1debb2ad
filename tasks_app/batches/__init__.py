"""Many tasks that are handed over, followed and downloaded as one."""
