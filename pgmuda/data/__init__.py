"""Named data sets and users' files to rows that a model can read."""
