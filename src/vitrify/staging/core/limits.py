"""How far staging goes before it refuses. The manual lists these."""

OPERATIONS = 100_000  # in one program, counting each unrolled copy
CALL_DEPTH = 200
BLIND_DEPTH = 24  # of an unrolled recursion in which no known argument changes
IDLE_RECURSIVE_CALLS = 10_000  # of one function, that make no operations
UNROLLED_ITEMS = 100_000  # of an outside list or dict that a loop goes through
UNROLLED_ITERATIONS = 1_000  # of a loop that is unrolled because Python needs its values
COMBINATIONS = 64  # of the types that the arguments of one library call may have
LOOP_PASSES = 12  # over a loop's body, while the types of its variables settle
RESTARTS = 500
RESTARTS_FOR_ONE_CAUSE = 4  # after which an attempt goes on, to find the other places that have it

# Where Python can take over, it is given what repeats more often than this, once a budget is spent.
REPEATS = 5
BUDGET_STEPS = 8_000  # hooks that are called, in all traces
BUDGET_PACKAGE_STEPS = 2_000  # in one call of an installed package, which then is a host call
BUDGET_ITEMS = 64  # of a container or range that is taken whole, before it can be blamed
BUDGET_RESTARTS = 12  # that one line causes
BUDGET_OPERATIONS = 1_500
BUDGET_SECONDS = 2.0
