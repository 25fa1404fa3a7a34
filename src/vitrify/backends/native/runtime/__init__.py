"""What running code needs around it: errors, references, memory, threads and CPython."""
