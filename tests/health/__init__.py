"""One rule for a provider's health: the overview, the alerts and the metrics agree in each story."""
