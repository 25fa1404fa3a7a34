"""What every rule is written with: operands, conversions, arguments, subscripts and layouts."""
