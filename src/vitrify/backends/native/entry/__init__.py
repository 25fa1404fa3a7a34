"""A whole program as a builtin: how it is compiled, entered and watched."""
