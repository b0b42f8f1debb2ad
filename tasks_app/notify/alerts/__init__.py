"""Alerts are about states, not tasks: `troubles` finds them, `watch` decides what is said, `channels` sends it."""
