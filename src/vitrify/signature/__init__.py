"""What a program needs of its arguments and surroundings, and how its results are rebuilt."""
