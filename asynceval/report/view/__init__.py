"""`asynceval view`: the report's page, served on loopback and kept up to date (docs/report.md)."""
