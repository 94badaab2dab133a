"""One file to or from arrays, and safe writing."""
