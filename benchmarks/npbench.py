"""Times vitrify on the unmodified NumPy kernels of NPBench (github.com/spcl/npbench).

Each contender gets a new process and an empty cache. Its results and written arguments are checked
against NumPy's, and its time is the best of several calls on fresh copies of the inputs. The exit
status is 1 if vitrify fails on any kernel.
"""

import argparse
import csv
import importlib.util
import io
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import astuple, dataclass, fields
from operator import attrgetter
from pathlib import Path

import npbench_worker
from chart import dot_chart
from harness import print_setting, print_table

# NPBench's hand ports: for Numba in nopython mode, with `parallel`, and with `prange` too.
PORTS = {"numba": ("numba_n", "numba_np", "numba_npr"), "jax": ("jax",)}
TITLES = {"numpy": "NumPy", "vitrify": "vitrify", "numba": "Numba", "jax": "JAX"}


@dataclass(frozen=True)
class Measurement:
    kernel: str
    contender: str
    seconds: float | None = None
    first_call: float | None = None
    peak_bytes: int | None = None
    failure: str = ""

    @property
    def framework(self):
        return self.contender.partition("_")[0]


def ask_worker(job, timeout):
    answer = Path(job["scratch"], "answer.json")
    answer.unlink(missing_ok=True)
    command = [sys.executable, npbench_worker.__file__, json.dumps(job)]
    try:
        ended = subprocess.run(command, timeout=timeout, capture_output=True, check=False)
    except subprocess.TimeoutExpired:
        return {"failure": f"no answer in {timeout:g} s"}
    if not answer.exists():
        return {"failure": f"crashed with status {ended.returncode}"}
    return json.loads(answer.read_text())


def measure(name, options):
    """A measurement for each contender that has a version of this kernel."""
    kernel = npbench_worker.Kernel(options.folder, name)
    ports = [port for ports in PORTS.values() for port in ports if kernel.file(port).exists()]
    with tempfile.TemporaryDirectory() as scratch:
        job = {"root": str(options.folder), "kernel": name, "scratch": scratch}
        job |= {"preset": options.preset, "seconds": options.seconds, "open": options.open}
        unprepared = ask_worker(job | {"task": "prepare"}, options.timeout)
        for contender in ["numpy", "vitrify", *(ports if options.peers else [])]:
            job["contender"] = contender
            answer = unprepared or ask_worker(job | {"task": "time"}, options.timeout)
            if options.memory and "failure" not in answer:
                answer |= ask_worker(job | {"task": "memory"}, options.timeout)
            yield Measurement(name, contender, **answer)


def fastest(measurements, field="seconds"):
    """For each kernel, each framework's fastest version among those that are right."""
    best = {measurement.kernel: {} for measurement in measurements}
    right = [measurement for measurement in measurements if not measurement.failure]
    for measurement in sorted(right, key=attrgetter(field)):
        best[measurement.kernel].setdefault(measurement.framework, measurement)
    return best


def lead(row, rivals):
    """How many times faster vitrify is than the best of these, if both sides have a time."""
    times = [row[rival].seconds for rival in rivals if rival in row]
    return min(times) / row["vitrify"].seconds if times and "vitrify" in row else None


def print_kernels(best, frameworks, memory):
    def cell(row, framework, field, scale, digits):
        return f"{getattr(row[framework], field) * scale:.{digits}f}" if framework in row else "-"

    columns = {f"{TITLES[name]} ms": (name, "seconds", 1e3, 3) for name in frameworks}
    columns |= {f"{TITLES[name]} first s": (name, "first_call", 1, 2) for name in frameworks[1:]}
    if memory:
        columns |= {f"{TITLES[name]} MiB": (name, "peak_bytes", 2**-20, 0) for name in frameworks}
    ratios = {"Over NumPy": ["numpy"]}
    if "numba" in frameworks:
        ratios["Over best"] = ["numpy", *PORTS]
    rows = []
    for kernel, row in best.items():
        leads = [lead(row, rivals) for rivals in ratios.values()]
        shown = [f"{ratio:.2f}x" if ratio else "-" for ratio in leads]
        rows.append([kernel, *shown, *(cell(row, *column) for column in columns.values())])
    print_table(["Kernel", *ratios, *columns], rows)


def summary(measurements, options):
    """Lines of figures, over the kernels that vitrify gets right."""
    best = fastest(measurements)
    rows = {kernel: row for kernel, row in best.items() if {"numpy", "vitrify"} <= row.keys()}
    yield f"vitrify is right on {len(rows)} of {len(best)} kernels at preset {options.preset}"
    if not rows:
        return
    rivals = {"NumPy": ["numpy"]}
    if options.peers:
        rivals |= {"the best Numba port": ["numba"], "the JAX port": ["jax"]}
        rivals["the best of NumPy and all ports"] = ["numpy", *PORTS]
    for title, frameworks in rivals.items():
        if leads := {name: ratio for name, row in rows.items() if (ratio := lead(row, frameworks))}:
            mean, worst = statistics.geometric_mean(leads.values()), min(leads, key=leads.get)
            yield (
                f"Speed over {title}: geometric mean {mean:.2f}x on {len(leads)}, "
                f"lowest {leads[worst]:.2f}x ({worst})"
            )
    ours = {kernel: row["vitrify"].first_call for kernel, row in rows.items()}
    median, most = statistics.median(ours.values()), max(ours.values())
    yield f"First call: median {median:.2f} s, most {most:.2f} s"
    numba = fastest(measurements, "first_call")
    if ratios := [numba[k]["numba"].first_call / ours[k] for k in ours if "numba" in numba[k]]:
        yield f"Numba's quickest first call over ours: median {statistics.median(ratios):.1f}x"
    if options.memory:
        extra = [(r["vitrify"].peak_bytes - r["numpy"].peak_bytes) / 2**20 for r in rows.values()]
        yield (
            f"Peak memory less NumPy's, compiler included: "
            f"median {statistics.median(extra):+.0f} MiB, most {max(extra):+.0f} MiB"
        )


def as_csv(measurements):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Measurement))
    writer.writerows(map(astuple, measurements))
    return text.getvalue()


def as_svg(best, frameworks, preset):
    rows = {
        kernel: {TITLES[n]: row["numpy"].seconds / row[n].seconds for n in frameworks if n in row}
        for kernel, row in best.items()
        if "numpy" in row
    }
    ranked = dict(sorted(rows.items(), key=lambda item: -item[1].get("vitrify", 0)))
    title = f"Speed over NumPy on NPBench, preset {preset} (further right is faster)"
    return dot_chart(title, [TITLES[name] for name in frameworks], ranked)


def write_whole(path, text):
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a checkout of NPBench")
    parser.add_argument("kernels", nargs="*", help="all by default")
    parser.add_argument("--preset", choices=["S", "M", "L", "paper"], default="S")
    parser.add_argument("--peers", action="store_true", help="time the Numba and JAX ports too")
    parser.add_argument("--open", action="store_true", help="call vitrify with other sizes first")
    parser.add_argument("--memory", action="store_true", help="measure peak resident memory too")
    parser.add_argument("--seconds", type=float, default=0.5, help="to spend on warm calls")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each process")
    parser.add_argument("--csv", type=Path, help="write every measurement here")
    parser.add_argument("--svg", type=Path, help="write a chart here")
    options = parser.parse_intermixed_args()

    known = sorted(file.stem for file in options.folder.glob("bench_info/*.json"))
    if not known:
        parser.error(f"{options.folder} is not a checkout of NPBench: no bench_info/*.json")
    if unknown := [name for name in options.kernels if name not in known]:
        parser.error(f"there is no kernel {unknown[0]!r}; there are {', '.join(known)}")
    for peer in PORTS if options.peers else ():
        if importlib.util.find_spec(peer) is None:
            parser.error(f"--peers needs {peer}: pip install -e '.[bench]'")
    for output in filter(None, [options.csv, options.svg]):
        if output.is_dir() or not output.parent.is_dir():
            parser.error(f"cannot write {output}: it must be a file in a folder that exists")
    options.kernels = list(dict.fromkeys(options.kernels)) or known
    return options


def main():
    options = parse_options()
    measurements = []
    for position, kernel in enumerate(options.kernels, 1):
        for found in measure(kernel, options):
            outcome = found.failure or f"{found.seconds * 1e3:.3f} ms"
            place = f"{position}/{len(options.kernels)}"
            print(f"{place} {kernel}, {found.contender}: {outcome}", file=sys.stderr)
            measurements.append(found)

    best = fastest(measurements)
    frameworks = ["numpy", "vitrify", *(PORTS if options.peers else [])]
    print_setting(*frameworks)
    print_kernels(best, frameworks, options.memory)
    print(*summary(measurements, options), sep="\n")
    failures = [found for found in measurements if found.failure]
    for found in failures:
        print(f"Left out: {found.kernel}, {found.contender}: {found.failure}")
    if options.csv:
        write_whole(options.csv, as_csv(measurements))
    if options.svg:
        write_whole(options.svg, as_svg(best, frameworks[1:], options.preset))
    sys.exit(any(found.contender == "vitrify" for found in failures))


if __name__ == "__main__":
    main()
