"""The Spend page, its CSV files, and the costs that other pages show."""
