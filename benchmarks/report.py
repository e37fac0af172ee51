"""Writes the results as Markdown, and puts them into the manual's page."""

import statistics
from collections.abc import Iterable
from pathlib import Path

import chart
from results import BFLOAT16, ENGINES, FIGURES, GENERATORS, PHASES, Result, Results, is_behind

BEGIN = "<!-- `./dev bench --update-docs` writes from here... -->"
END = "<!-- ...to here. -->"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _ratio(ratio: float) -> str:
    return f"**{ratio:.2f}**" if is_behind(ratio) else f"{ratio:.2f}"


def _case_row(case: Result) -> str:
    cells = [f"`{case.name}`", case.description]
    cells += [_number(case.figure(engine, "latency_ms")) if engine in case.rounds else "" for engine in ENGINES]
    cells.append(_ratio(case.ratio("latency_ms")))
    for figure, unit in (("first_result_ms", "ms"), ("peak_rss_mb", "MiB")):
        cells.append(f"{_ratio(case.ratio(figure))} ({case.figure('tenon', figure):.0f} {unit})")
    return _row(cells)


def _table(labels: list[str], figures: list[str], rows: list[str]) -> list[str]:
    """Nothing if there are no rows."""
    return rows and [_row([*labels, *figures]), _row(len(labels) * ["---"] + len(figures) * ["---:"]), *rows, ""]


def _cases_table(results: Results) -> list[str]:
    rows = list(map(_case_row, results.cases))
    if rows:
        rows.append(_row(["", "Geometric mean", "", "", "", *(_ratio(results.mean_ratio(each)) for each in FIGURES)]))
    return _table(["Case", "Runs"], [*(f"{engine}, ms" for engine in ENGINES.values()), *FIGURES.values()], rows)


def _bfloat16_table(results: Results) -> list[str]:
    rows, ratios = [], []
    for case in (case for case in results.cases if BFLOAT16.keys() <= case.rounds.keys()):
        own, peer = (case.figure(engine, "latency_ms") for engine in BFLOAT16)
        ratios.append(own / peer)
        rows.append(_row([f"`{case.name}`", _number(own), _number(peer), _ratio(own / peer)]))
    if rows:
        rows.append(_row(["Geometric mean", "", "", _ratio(statistics.geometric_mean(ratios))]))
    return _table(["In bfloat16"], [*(f"{engine}, ms" for engine in BFLOAT16.values()), "Ratio"], rows)


def _generation_table(results: Results) -> list[str]:
    rows = []
    for case in results.generations:
        for phase, label in PHASES.items():
            times = [_number(case.figure(engine, phase)) for engine in GENERATORS]
            rows.append(_row([f"`{case.name}`", case.description, label, *times, _ratio(case.ratio(phase))]))
    return _table(
        ["Generating text", "Runs", "Time of"], [*(f"{each}, ms" for each in GENERATORS.values()), "Ratio"], rows
    )


def _provider_table(results: Results) -> list[str]:
    rows = []
    for case in (case for case in results.cases if "provider" in case.rounds):
        own, inside, peer = (case.figure(engine, "latency_ms") for engine in ("tenon", "provider", "onnxruntime"))
        rows.append(_row([f"`{case.name}`", _number(inside), f"{inside / own:.2f}", _ratio(inside / peer)]))
    return _table(["As an execution provider"], ["ms", "Over Tenon alone", "Over ONNX Runtime alone"], rows)


def _isolation_table(results: Results) -> list[str]:
    rows = []
    for case in (case for case in results.cases if "isolated" in case.rounds):
        own, isolated = (case.figure(engine, "latency_ms") for engine in ("tenon", "isolated"))
        rows.append(_row([f"`{case.name}`", _number(isolated), f"{isolated / own:.2f}"]))
    return _table(["With `cpu-onednn` isolated"], ["ms", "Over Tenon in one process"], rows)


def markdown(results: Results) -> str:
    lines = [*_cases_table(results), *_bfloat16_table(results), *_generation_table(results), *_provider_table(results)]
    lines += _isolation_table(results)
    return "\n".join([*lines, *(f"- {label}: {value}" for label, value in results.setup.items())]) + "\n"


def save(results: Results, folder: Path) -> None:
    (folder / "results.json").write_text(results.to_json())
    (folder / "results.md").write_text(markdown(results))
    (folder / "results.svg").write_text(chart.draw(results))


def update_page(results: Results, page: Path) -> None:
    """Replaces what lies between the page's two marks, and the chart beside the page."""
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} lacks the marks {BEGIN} and {END}")
    picture = page.with_suffix(".svg")
    picture.write_text(chart.draw(results))
    section = f"![The ratios of the table below, as bars]({picture.name})\n\n{markdown(results)}"
    page.write_text(f"{before}{BEGIN}\n\n{section}\n{END}{after}")
