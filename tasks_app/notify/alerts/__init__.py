"""Alerts are about states, not tasks.

`conditions` finds what is wrong, `evaluator` opens and resolves alerts, and `outbox` sends their messages.
"""
