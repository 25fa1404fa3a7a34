"""Matrix products and factorisations, by kernels of our own or by NumPy's BLAS and LAPACK."""
