"""Settings as users give them, in files and flags, and as run folders store them."""
