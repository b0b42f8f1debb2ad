"""The `longwatch` command. Models are imported inside each command, once Django has been set up."""
