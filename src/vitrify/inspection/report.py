"""The report: one HTML page that needs no other file, and its short form for notebooks.

An element's `data-at` lists its source lines: its own, then those of the calls that led to it.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

from vitrify import ops
from vitrify.inspection.dataflow import Dataflow, trace_dataflow
from vitrify.inspection.durations import Profile, format_seconds
from vitrify.inspection.frequency import count_ops, count_pairs
from vitrify.inspection.lines.account import Account, counted
from vitrify.inspection.lines.explanation import Explanation
from vitrify.inspection.lines.mixed_account import MixedAccount
from vitrify.inspection.lines.tensor_explanation import TensorExplanation
from vitrify.inspection.listing import Listing
from vitrify.inspection.machine_code import fused_edges, kernels_by_origin
from vitrify.inspection.markup import Content, Links, Markup, colour_of, tag
from vitrify.inspection.module_paths import listed, ops_by_module, with_ancestors
from vitrify.inspection.names import host_name
from vitrify.inspection.picture import MOST_OPERATIONS, draw_graph
from vitrify.inspection.sources import Excerpt, Line, lines_of
from vitrify.ir import Graph, Node, Origin

_MOST_BARS = 12
_MOST_NOTEBOOK_LINES = 500
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def page(explanation: Explanation, profile: Profile | None) -> str:
    """Without a `profile`, the work is listed with no times."""
    links, code, flow = Links(), explanation.code, explanation.flow
    frequency, fused = count_ops(flow), count_pairs(fused_edges(flow, code))
    numbers: dict[Node, int] = {}
    for number, nodes in reversed(list(enumerate(code.kernels.values(), 1))):
        numbers |= dict.fromkeys(nodes, number)
    if isinstance(explanation, TensorExplanation):
        program, work, times = "Program", "Calls", _call_times(explanation, profile, links)
    else:
        program, work, times = "Optimised program", "Kernels", _times(explanation, profile, links)
    panes = [
        _panel("Source", _source(explanation, links), "code"),
        _panel("Flattened", _flattened(explanation.excerpts, links), "code"),
        _panel(program, _program(Listing(code.graph).lines, numbers, links), "code"),
    ]
    figures = [
        _panel("Time" if profile else work, times),
        _graph(flow, kernels_by_origin(code), links),
        tag(
            "div",
            _panel("Ops", _bars(frequency.ops, {})),
            _panel(
                "Pairs", _bars(frequency.pairs, fused), hint="strong colour: fused" * bool(fused)
            ),
            _modules(flow, profile),
            class_="stack",
        ),
    ]
    timing = (profile.seconds, profile.runs) if profile else None
    rows = tag("div", panes, class_="panes"), tag("div", figures, class_="figures")
    return _document(explanation, timing, rows)


def mixed_page(account: MixedAccount, seconds: Sequence[float]) -> str:
    """`seconds` are those of each run, if there was any."""
    links = Links()
    listings = (Listing(each.code.graph) for each in account.programs)
    panes = [
        _panel("Source", _source(account, links), "code"),
        _panel("Why Python runs it", _reasons(account, links)),
        _panel("Compiled pieces", [_program(each.lines, {}, links) for each in listings], "code"),
    ]
    timing = (min(seconds), len(seconds)) if seconds else None
    return _document(account, timing, tag("div", panes, class_="panes tall"))


def _reasons(account: MixedAccount, links: Links) -> Markup:
    rows = [
        tag(
            "tr",
            tag("td", f"{os.path.basename(line.file)}:{line.number}"),
            tag("td", reason.reason, tag("small", reason.way_out)),
            data_at=links([line]),
        )
        for line, reason in account.reasons.items()
    ]
    return tag("table", rows, class_="times")


def _document(account: Account, timing: tuple[float, int] | None, content: Content) -> str:
    script = tag("script", _resource("report.js"))
    body = tag("body", _header(account, timing), content, script, class_="vitrify")
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", f"{account.name} - vitrify report"),
        tag("style", _resource("report.css")),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def notebook_view(graph: Graph) -> str:
    """Compiles nothing, and holds no script."""
    links, flow, lines = Links(), trace_dataflow(graph), Listing(graph).lines
    end = _MOST_NOTEBOOK_LINES + next((i for i, (_, node) in enumerate(lines) if node), 1) - 1
    if len(lines) > end:
        lines[end:] = [("... print(program) shows the rest", None)]
    panels = [
        _panel("Program", _program(lines, {}, links), "code"),
        _graph(flow, {}, links),
        _panel("Ops", _bars(count_ops(flow).ops, {})),
    ]
    style = tag("style", _resource("report.css"))
    return str(tag("div", style, tag("div", panels, class_="figures"), class_="vitrify notebook"))


def _resource(name: str) -> Markup:
    return Markup(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _header(account: Account, timing: tuple[float, int] | None) -> Markup:
    summary = account.summary
    if timing:
        summary += f"; {format_seconds(timing[0])} a call, the best of {timing[1]:,}"
    chips = [tag("code", item) for item in account.specialised_on]
    return tag(
        "header",
        tag("h1", account.name),
        tag("p", summary),
        tag("p", "Specialised on ", chips, class_="chips") if chips else "",
    )


def _panel(title: str, content: Content, kind: str = "", hint: str = "") -> Markup:
    heading = tag("h2", title, tag("small", hint) if hint else "")
    return tag("section", heading, tag("div", content, class_=f"scroll {kind}".strip()))


def _row(gutter: Content, text: str, at: str | None) -> Markup:
    return tag("div", tag("span", gutter, class_="gutter"), text, class_="row", data_at=at)


def _caption(excerpt: Excerpt) -> Markup:
    where = f"{os.path.basename(excerpt.file.filename)}, in {excerpt.name}"
    return tag("div", where, class_="caption")


def _source(account: Account, links: Links) -> Iterator[Markup]:
    for excerpt in account.excerpts:
        yield _caption(excerpt)
        for line, text in excerpt.lines():
            yield _row(str(line.number), text, links([line]))
            indent = text.removesuffix(text.lstrip())
            for note in account.notes.get(line, ()):
                yield _row("", tag("span", f"{indent}  {note}", class_="note"), links([line]))


def _flattened(excerpts: Sequence[Excerpt], links: Links) -> Iterator[Markup]:
    for excerpt in excerpts:
        yield _caption(excerpt)
        for line, text in excerpt.flattened():
            yield _row(str(line.number), text, links([line]))


def _badge(kernel: int) -> Markup:
    return tag("b", f"k{kernel}", class_="badge", style=colour_of(kernel))


def _program(
    lines: Sequence[tuple[str, Node | None]], numbers: Mapping[Node, int], links: Links
) -> Iterator[Markup]:
    for text, node in lines:
        badge = _badge(numbers[node]) if node and node in numbers else ""
        yield _row(badge, text, links(lines_of(node)) if node else None)


def _graph(flow: Dataflow, kernels: Mapping[Origin, set[int]], links: Links) -> Markup:
    hint = "coloured by kernel" if kernels else ""
    if len(flow.operations) > MOST_OPERATIONS:
        hint = f"the first {MOST_OPERATIONS} of {counted(len(flow.operations), 'op')}"
    return _panel("Graph", draw_graph(flow, kernels, links), "graph", hint)


def _bar(share: float, dark_share: float = 0.0) -> Markup:
    parts = (("dark", dark_share), ("light", share - dark_share))
    fills = (tag("i", class_=kind, style=f"width: {part:.1%}") for kind, part in parts if part > 0)
    return tag("td", tag("div", fills, class_="bar"))


def _bars(counts: Sequence[tuple[str, int]], dark: Mapping[str, int]) -> Markup:
    rows = [
        tag(
            "tr",
            tag("td", name, class_="name", title=name),
            tag("td", f"{count:,}", class_="figure"),
            _bar(count / counts[0][1], dark.get(name, 0) / counts[0][1]),
        )
        for name, count in counts[:_MOST_BARS]
    ]
    if len(counts) > _MOST_BARS:
        rows.append(tag("tr", tag("td", tag("small", f"and {len(counts) - _MOST_BARS} more"))))
    return tag("table", rows) if rows else tag("p", "None.")


def _times(explanation: Explanation, profile: Profile | None, links: Links) -> Content:
    """Kernels and host calls, the slowest first."""
    code = explanation.code
    entries: dict[Node, tuple[Content, str, str, list[Line]]] = {}
    for number, (sink, nodes) in enumerate(code.kernels.items(), 1):
        lines = [line for node in reversed(nodes) for line in lines_of(node)[:1]]
        traits = ", ".join(code.traits(sink))
        entries[sink] = _badge(number), explanation.describe(nodes), traits, lines
    for node in explanation.host_calls:
        entries[node] = tag("b", "host", class_="badge"), host_name(node), "Python", lines_of(node)
    measured = profile.nodes if profile else {}
    rows = []
    for node in sorted(entries, key=lambda node: -measured.get(node, (0,))[0]):
        badge, what, how, lines = entries[node]
        how += f"; line {lines[0].number}" if lines else ""
        seconds, launches = measured.get(node, (0.0, 0))
        how += f"; {launches:,} launches" if launches >= 2 else ""
        cells = tag("td", badge), tag("td", what, tag("small", how))
        figures = _figures(seconds, launches, profile)
        rows.append(tag("tr", cells, figures, data_at=links(lines), data_whole=""))
    return _time_table(rows, profile)


def _call_times(explanation: TensorExplanation, profile: Profile | None, links: Links) -> Content:
    """A row for each op on each line, the slowest first. Repeated layers share it."""
    groups: defaultdict[tuple[str, bool, tuple[Line, ...]], list[Node]] = defaultdict(list)
    for node in explanation.working_nodes:
        is_host = node.op is ops.HOST
        name = host_name(node) if is_host else explanation.describe([node])
        groups[name, is_host, tuple(lines_of(node)[:1])].append(node)
    rows = []
    for (name, is_host, lines), nodes in groups.items():
        measured = [profile.nodes[node] for node in nodes] if profile else []
        seconds, calls = sum(s for s, _ in measured), sum(count for _, count in measured)
        how = [f"{os.path.basename(line.file)}:{line.number}" for line in lines]
        how += [listed(node.origin.module for node in nodes if node.origin.module)]
        how += [f"{calls:,} calls"] * (calls >= 2)
        badge = tag("b", "host", class_="badge") if is_host else ""
        cells = tag("td", badge), tag("td", name, tag("small", "; ".join(filter(None, how))))
        row = tag("tr", cells, _figures(seconds, calls, profile), data_at=links(lines))
        rows.append((seconds, row))
    return _time_table([row for _, row in sorted(rows, key=lambda pair: -pair[0])], profile)


def _modules(flow: Dataflow, profile: Profile | None) -> Content:
    """Each submodule, with those inside it: its time, or else its number of ops."""
    counts = ops_by_module(flow)
    if not counts:
        return ""
    if not profile:
        return _panel("Modules", _bars(counts.most_common(), {}), hint="ops")
    seconds = dict.fromkeys(counts, 0.0)
    for node, (spent, _) in profile.nodes.items():
        for path in with_ancestors(node.origin.module):
            seconds[path] = seconds.get(path, 0.0) + spent
    rows = (
        tag("tr", tag("td", path, class_="name"), _figures(spent, bool(spent), profile))
        for path, spent in seconds.items()
    )
    return _panel("Modules", tag("table", rows, class_="times"), hint="time")


def _figures(seconds: float, runs: int, profile: Profile | None) -> Content:
    if not profile:
        return ""
    return _time(seconds, profile) if runs else tag("td", "not run", class_="figure")


def _time_table(rows: list[Markup], profile: Profile | None) -> Iterator[Markup]:
    if profile:
        rest = max(profile.seconds - sum(seconds for seconds, _ in profile.nodes.values()), 0.0)
        about = tag("td", "all else", tag("small", "scalar code, the call, and the clocks"))
        rows.append(tag("tr", tag("td"), about, _time(rest, profile)))
    yield tag("table", rows, class_="times")
    if not profile:
        yield tag("p", "Nothing was run. Give every size to see times.")


def _time(seconds: float, profile: Profile) -> Content:
    share = min(seconds / profile.seconds, 1.0)
    figure = tag("td", format_seconds(seconds), tag("small", f"{share:.0%}"), class_="figure")
    return figure, _bar(share, share)
