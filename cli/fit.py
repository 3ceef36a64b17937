"""fidstore fit."""

import sys

from . import options


def fit(file: options.File, spec: options.SpecFile) -> None:
    """Print a spec with the edges of its uniform, quantile and tree encoders fitted to a file's first rows."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.inference.fitting import fit_edges

    fitted = fit_edges(Spec.load(spec), file)
    document = tomlkit.parse(spec.read_text(encoding="utf-8-sig"))
    for slot, encoder in fitted.items():
        table = tomlkit.inline_table()
        table.update(encoder)
        document["slots"][slot]["encoder"] = table  # pyright: ignore[reportIndexIssue]
    sys.stdout.buffer.write(tomlkit.dumps(document).encode())
