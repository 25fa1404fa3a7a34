"""Native forms of calls that stay calls in the program, such as `np.sort` and `np.linalg.inv`.

Most call the C routine that the library itself would. Wherever something is unusual a form *gives
up*, and the host call is made after all. So every error and warning is the library's own.
"""
