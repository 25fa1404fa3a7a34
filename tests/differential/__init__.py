"""Random programs, run eagerly and through vitrify, and compared. See docs/testing.md."""
