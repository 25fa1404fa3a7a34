"""The kinds of loop nest: stores, reductions, scans and selections."""
