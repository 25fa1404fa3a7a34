"""From a program to one that computes something else."""
