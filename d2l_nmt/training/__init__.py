"""One loss, one update and one loop, for every model."""
