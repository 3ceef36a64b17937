"""fidstore demo."""

import sys
import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

if TYPE_CHECKING:
    from ..store.http.client import HttpStore

_ROUNDS = 10
_FEWEST_VISITS = 100  # in a round
_LEARNER_SECONDS = 300  # its first start compiles the kernels


def demo(
    rows: Annotated[int, Option(min=1, max=10_000_000, help="How many rows to show to visitors.")] = 30_000,
    visit: Annotated[str | None, Option(help="Send the visitors to this service, and start none.")] = None,
    store: Annotated[str | None, Option(help="Only train this store or service on a simulated log.")] = None,
) -> None:
    """Start a service that learns from simulated visitors, and watch its click rate rise."""
    if visit is not None and store is not None:
        raise BadParameter("give --visit or --store, not both.")
    print("Loading. The first run also compiles, which takes a little longer.", file=sys.stderr)
    if store is not None:
        _train_on_log(store, rows)
    elif visit is not None:
        _visit_running_service(visit, rows)
    else:
        _serve_and_visit(rows)


def _train_on_log(store: str, rows: int) -> None:
    import tempfile

    from ..simulation import ClickStream
    from ..store import open_store
    from .train.job import Job
    from .train.reporting import print_result
    from .train.run import run

    stream = ClickStream()
    open_store(store, stream.spec()).close()
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "clicks.csv")
        stream.write(log, rows)
        print_result(run(Job([str(log)], store, name=stream.spec().name)), store, as_json=False)


def _visit_running_service(url: str, rows: int) -> None:
    from ..simulation.visitors import visitors_spec
    from ..store.open import is_service

    if not is_service(url):
        raise BadParameter("--visit takes a service's URL, such as http://localhost:8000.")
    with _connect(url) as service:
        demo_spec = visitors_spec()
        if (service.spec.name, service.spec.known_columns) == (demo_spec.name, demo_spec.known_columns):
            _send_visitors(service, rows)
        else:
            print(
                "This service has a spec of your own, so no simulated visitors were sent: it would learn their clicks."
            )


def _serve_and_visit(rows: int) -> None:
    import json
    import shlex

    from ..service.server import serving
    from ..simulation import ClickStream
    from ..simulation.visitors import visitors_spec
    from ..store import open_store
    from .supervisor import supervised_learner
    from .train.reporting import program

    folder = _unused_folder()
    spec = visitors_spec()

    def report(line: str) -> None:
        with (folder / "learner.log").open("a", encoding="utf-8") as log:
            print(line, file=log)

    with (
        open_store(folder, spec) as store,
        supervised_learner(str(folder), spec.name, [], report),
        serving(store) as url,
        _connect(url) as service,
    ):
        print(f"A service at {url} keeps its vectors, and its learner's log, in ./{folder}.", file=sys.stderr)
        print("Open that address to watch it in the console, while the visitors come.", file=sys.stderr)
        _send_visitors(service, rows)

    ClickStream().write(folder / "clicks.csv", rows)
    ranking = {"id": "1", "context": {"user_id": "u0"}, "rows": [{"item_id": "i1"}, {"item_id": "i2"}], "top": 1}
    train = shlex.join([program(), "train", str(folder / "clicks.csv"), "--label", "click", "--time", "timestamp"])
    print("\nWhat to try next.\n\nServe the model, let it go on learning, and ask it from another terminal:")
    print(f"  {shlex.join([program(), 'serve', '--store', str(folder), '--learn'])}")
    print(f"  curl localhost:8000/v1/predict -d {shlex.quote(json.dumps(ranking))}")
    print(f"\nLearn from a file, such as your own:\n  {train}")


def _connect(url: str) -> "HttpStore":
    import os

    from ..store.http.client import HttpStore

    return HttpStore(url, None, None, os.environ.get("FIDSTORE_TOKEN"))


def _unused_folder() -> Path:
    folder = Path("fidstore-demo")
    number = 1
    while folder.exists():
        number += 1
        folder = Path(f"fidstore-demo-{number}")
    return folder


def _send_visitors(service: "HttpStore", rows: int) -> None:
    """Print the click rate of each round of visits, and then the scores of what was served."""
    from ..simulation.visitors import CANDIDATES, SHOWN, visits
    from .tables import shown

    print(f"Each visitor sees the {SHOWN} of {CANDIDATES} candidates that the service ranks first.\n")
    print("rows shown  click rate  if ranked at random  if ranked perfectly")
    visitors = visits(service)
    total = -(-rows // SHOWN)
    each_round = max(total // _ROUNDS, _FEWEST_VISITS)
    learned_before = service.learning()["learned"]
    for start in range(0, total, each_round):
        done = list(islice(visitors, min(each_round, total - start)))
        clicks, at_random, at_best = (sum(column) / (SHOWN * len(done)) for column in zip(*done, strict=True))
        print(f"{SHOWN * (start + len(done)):>10,}  {clicks:>10.1%}  {at_random:>19.1%}  {at_best:>19.1%}", flush=True)
        # Visitors can be far quicker than a learner that is still starting. They stay at most one round ahead of it.
        _wait_until_learned(service, learned_before + SHOWN * (start or len(done)))
    served = _wait_until_learned(service, learned_before + SHOWN * total)["served"]
    print(f"\nAUC {shown(served['auc'])} and calibration {shown(served['calibration'])} among the rows shown.")


def _wait_until_learned(service: "HttpStore", rows: int) -> dict[str, Any]:
    from ..common.errors import StoreError

    deadline = time.monotonic() + _LEARNER_SECONDS
    while time.monotonic() < deadline:
        learning = service.learning()
        if learning["learned"] >= rows and learning["model"]["version"]:
            return learning
        time.sleep(0.1)
    raise StoreError("The service does not learn. See /v1/learning and the learner's log. Does it have --learn?")
