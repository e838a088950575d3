"""The commands. `main` declares them, and imports the module of only the one that runs."""
