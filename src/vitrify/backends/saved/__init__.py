"""Programs as files. docs/format.md defines the format, and `document` reads and writes it.

A released version of the format never changes: when the IR does, the reader translates.
"""
