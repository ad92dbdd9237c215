"""Time each feature through each interface that offers it, at a usual size and at ten times that.

The usual size is a study of 1,000 trials, a table of 20,000 rows and 30 columns (2,000 rows for Excel, and
1,000 to tune on), a wide table of 200 rows and 500 columns, 100 trials before a suggestion, and 2 past
studies.

CPU seconds count every process, the browser's too. MB is the peak of their resident memory, above its level
when the step began. Growth is the ratio of the CPU seconds, so 10 is linear.
"""

from collections import defaultdict

import click

from benchmarks.features import searches, studies, tables
from benchmarks.features.environment import Environment
from benchmarks.features.measurement import Cost

GROUPS = {
    "start-up": studies.measure_start_up,
    "uploads": tables.measure_uploads,
    "models": tables.measure_models,
    "methods": searches.measure_methods,
    "transfer": searches.measure_transfer,
    "analyses": studies.measure_analyses,
    "pages": studies.measure_pages,
    "exchange": studies.measure_export_and_import,
    "backup": studies.measure_backup,
}
MIN_CPU_SECONDS = 0.02  # CPU time has a resolution of 0.01 s


def _format_row(feature: str, interface: str, usual: Cost, large: Cost) -> str:
    cells = (f"{cost.seconds:10.2f}{cost.cpu_seconds:7.2f}{cost.megabytes:6.0f}" for cost in (usual, large))
    growth = max(large.cpu_seconds, MIN_CPU_SECONDS) / max(usual.cpu_seconds, MIN_CPU_SECONDS)
    return f"{feature:44}{interface:9}{''.join(cells)}{growth:8.1f}"


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--size", default=1.0, show_default=True, help="Multiplies both sizes.")
@click.option("--seed", default=0, show_default=True, help="The seed of the inputs.")
def main(groups: tuple[str, ...], size: float, seed: int) -> None:
    click.echo(f"{'':53}{'usual':>23}{'ten times that':>23}")
    click.echo(f"{'feature':44}{'through':9}{'   seconds    CPU    MB' * 2}  growth")
    for name in groups or GROUPS:
        costs: dict[tuple[str, str], list[Cost]] = defaultdict(list)
        for scale in (size, 10 * size):
            with Environment(scale, seed, costs) as environment:
                GROUPS[name](environment)
        for step, step_costs in costs.items():
            click.echo(_format_row(*step, *step_costs))


main()
