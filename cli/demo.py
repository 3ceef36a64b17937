"""fidstore demo."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from .train.reporting import Result


def demo(
    rows: Annotated[int, Option(min=1, max=10_000_000, help="How many clicks to simulate.")] = 150_000,
    store: Annotated[str | None, Option(help="Train this store or service, and start none.")] = None,
) -> None:
    """Start a service, and train a model over HTTP on a simulated click stream."""
    import shlex
    import tempfile

    print("Loading. The first run also compiles, which takes a little longer.", file=sys.stderr)
    from ..service.server import serving
    from ..simulation import ClickStream
    from ..store import open_store
    from .train.reporting import how_to_predict, print_result, print_scores, program

    if store is not None:
        with tempfile.TemporaryDirectory() as scratch:
            open_store(store, ClickStream().spec()).close()
            print_result(_train(Path(scratch), rows, store), store, as_json=False)
        return

    folder = _unused_folder()
    with open_store(folder, ClickStream().spec()) as opened, serving(opened) as url:
        print(f"A service at {url} keeps its vectors in ./{folder}. Training over HTTP.", file=sys.stderr)
        result = _train(folder, rows, url)
    print_scores(result)
    train = shlex.join([program(), "train", str(folder / "clicks.csv"), "--label", "click", "--time", "timestamp"])
    print(f"\nWhat to try next.\n\n{how_to_predict(result, str(folder))}")
    print(f"\nLearn from a file, such as your own:\n  {train}")


def _unused_folder() -> Path:
    folder = Path("fidstore-demo")
    number = 1
    while folder.exists():
        number += 1
        folder = Path(f"fidstore-demo-{number}")
    return folder


def _train(folder: Path, rows: int, store: str) -> "Result":
    from ..ctr import Metrics
    from ..simulation.stream import TRUTH, ClickStream
    from .train.job import Job
    from .train.run import run

    stream = ClickStream()
    stream.write(folder / "clicks.csv", rows)
    ceiling = Metrics()  # of the true probabilities, which no model can beat
    for chunk in stream.chunks(rows):
        ceiling.add(chunk[TRUTH].to_numpy(), chunk["click"].to_numpy())
    print(
        f"Guessing scores an AUC of 0.5, and the true probabilities {ceiling.whole().auc or 0.5:.4f}.", file=sys.stderr
    )
    return run(Job([str(folder / "clicks.csv")], store, name=stream.spec().name))
