"""How work under way is shown, on the command line and in Python alike."""
