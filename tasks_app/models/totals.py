from django.db import models


class Total(models.Model):
    """Counts of a table's rows up to some id, which outlast the rows."""

    name = models.CharField(max_length=32, primary_key=True)
    through = models.PositiveBigIntegerField(default=0)
    counts = models.JSONField(default=list)  # each is its labels, then its number
