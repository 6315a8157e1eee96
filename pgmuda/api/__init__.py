"""What the command line and Python users both call."""
