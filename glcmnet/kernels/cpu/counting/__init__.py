"""Counting the hard pairs of whole images and of regions, on a CPU."""
