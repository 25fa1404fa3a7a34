"""Facts about a program, each computed in one place. Nothing here changes a program."""
