"""What arrays, lists and objects are while code is being emitted."""
