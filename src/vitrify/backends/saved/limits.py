"""How large a saved program may be. A later release may raise a limit, but never lower one."""

DESCRIPTION_BYTES = 32 * 2**20
DATA_BYTES = 16 * 2**30
ARRAY_TYPE_BYTES = 2**48
AXES = 64
REGION_DEPTH = 100
JSON_DEPTH = 4 * REGION_DEPTH + 20
TERM_DEPTH = 40
TERM_SIZE = 2**20
OPTIONS = 256
CALLERS = 64
LINE = 2**30
