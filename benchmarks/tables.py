"""A study on a table through the real server: the time to the first result, and the peak memory.

    python -m benchmarks.tables --rows 10000 --trials 20
    python -m benchmarks.tables --rows 1000000 --seconds 90

Memory is the peak sum over the server's processes, with shared pages counted once.
"""

import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psutil
from pyarrow import Table, csv

from tests.support.server import Server, wait_until


def write_table(path: Path, row_count: int, seed: int = 0) -> None:
    """Write a CSV file of 30 columns: numbers with missing values, categories, and a binary target `y`."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(row_count, 24)).round(4), rng.integers(12, size=(row_count, 5))
    latent = (
        numbers[:, 0] * numbers[:, 1]
        + np.sin(2 * numbers[:, 2])
        + (codes[:, 0] < 3)
        + rng.normal(size=row_count)
    )
    numbers[rng.random(numbers.shape) < 0.02] = np.nan
    frame = pd.DataFrame(numbers).add_prefix("x").assign(y=np.where(latent > 0, "yes", "no"))
    for column in range(5):
        frame[f"c{column}"] = np.array(list("abcdefghijkl"))[codes[:, column]]
    csv.write_csv(Table.from_pandas(frame), path)


def watch_memory(server: Server, done: threading.Event, samples: list[int]) -> None:
    """Append the server's memory in bytes to `samples` every second, until `done` is set."""
    while not done.wait(1):
        with suppress(psutil.Error):
            samples.append(sum(process.memory_full_info().pss for process in server.list_descendants()))


@click.command(help=__doc__)
@click.option("--rows", "row_count", default=10_000, show_default=True)
@click.option("--trials", "trial_count", type=int)
@click.option("--seconds", type=float)
def main(row_count: int, trial_count: int | None, seconds: float | None) -> None:
    done, samples = threading.Event(), [0]
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory)) as server:
        write_table(path := Path(directory, "table.csv"), row_count)
        time.sleep(3)  # a user takes longer than this to choose a file
        watcher = threading.Thread(target=watch_memory, args=[server, done, samples], daemon=True)
        watcher.start()
        started_at = time.perf_counter()
        with path.open("rb") as file:
            dataset_id = server.post("/datasets", files={"file": file})["id"]
        click.echo(f"Uploaded and read in {time.perf_counter() - started_at:.1f} s.")

        started_at = time.perf_counter()
        request = {"dataset": dataset_id, "target": "y", "trials": trial_count, "seconds": seconds}
        study_id = server.post("/studies", request)["id"]
        wait_until(lambda: server.get(f"/studies/{study_id}")["counts"]["complete"], 3600)
        click.echo(f"The first result came {time.perf_counter() - started_at:.1f} s after Start.")
        while (info := server.get(f"/studies/{study_id}"))["state"] != "finished":
            server.api.get(f"/studies/{study_id}/overfitting")  # as an open page would
            time.sleep(2)
        done.set()
        watcher.join()
    click.echo(f"Finished after {time.perf_counter() - started_at:.0f} s, with {info['counts']}.")
    click.echo(f"Peak memory: {max(samples) / 1024**3:.2f} GB. {info['report'].get('error', '')}")


if __name__ == "__main__":
    main()
