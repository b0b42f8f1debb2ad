"""The only writer of a task's state. Every function here works inside a `Ledger`.

A task starts in `beginning`, is sent in `sending`, read in `reading` on the times of `pacing`, and ends in `ending`.
`steering` has what people and callbacks do to it.
"""
