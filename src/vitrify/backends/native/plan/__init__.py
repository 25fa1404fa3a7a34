"""What lowering decides before it emits anything: what is stored, and for how long."""
