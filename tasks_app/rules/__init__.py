"""Pure rules: no Django, no clock and no I/O."""
