"""Named data sets and users' files, read into one shape for training."""
