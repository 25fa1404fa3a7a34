"""`python -m vitrify` is the `vitrify` command."""

from vitrify.cli import main

if __name__ == "__main__":
    main()
