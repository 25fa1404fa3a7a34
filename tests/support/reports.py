"""The page that `vitrify report` writes, without the command."""

from vitrify.api.explaining import report_page
from vitrify.api.static import StaticFunction


def report_of(function, *args, runs=True):
    def repeat(call):
        call(*args)
        return [0.0]

    static = StaticFunction(function, backend=None, fallback=False)
    return report_page(static, args, {}, repeat if runs else None)
