"""All that changes a task.

Its story reads in order, and each file hands on to the next: `create`, `submit`, `read`, `finish`. After a failure,
`retry` may start it over. Every change happens inside a `transaction.TaskTransaction`.
"""
