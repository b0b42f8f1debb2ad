"""The checklist: seven questions answered from the stored evidence, and the changes of setting that follow.

`analysis` needs NumPy, so the rest imports it only inside the functions that use it.
"""
