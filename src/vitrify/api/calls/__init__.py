"""What one call runs: guards, the back end of its program, and shortcuts past Python."""
