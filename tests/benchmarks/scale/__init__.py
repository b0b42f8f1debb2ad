"""A crowd of tasks, a crowd of browsers, and a year of data. Each command ends with its figures as JSON."""
