"""Rules that compute over many elements: reductions, statistics, products and signals."""
