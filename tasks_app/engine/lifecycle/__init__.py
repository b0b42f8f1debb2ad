"""The only writer of a task's state. Every function here works inside a `Ledger`.

A task starts in `beginning`, is sent in `sending`, and is read in `reading` on the times of `pacing`.
`believing` turns the provider's word into a status, and `ending` closes the attempt.
`steering` has what people and callbacks do to it.
"""
