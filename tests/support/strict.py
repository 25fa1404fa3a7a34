"""Most tests want one graph or a refusal, since a run in Python would pass them all."""

import functools

import vitrify

to_static = functools.partial(vitrify.to_static, fallback=False)
