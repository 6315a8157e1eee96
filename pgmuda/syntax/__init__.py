"""Text to a tree of statements that know their places."""
