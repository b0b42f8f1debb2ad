"""The checklist: eight questions answered from the stored evidence, and the changes of setting that follow.

`analysis` and `questions` need NumPy, so all else imports them only inside the functions that use them.
"""
