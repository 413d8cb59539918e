"""Arguments in, library calls out. Each command imports what it needs when it runs."""
