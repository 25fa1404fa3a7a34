"""How a program is shown. Nothing here changes or runs one."""
