"""What tests share.

`world` runs the engine in this process on a moved clock. `installation` runs the real `longwatch serve`. Both talk to a
`Script` of replies, and have the same `define`, `submit`, `get` and `act`.

Prefer `world`, then `stage` in the installation that tests share. One of a test's own costs seconds to start.
"""
