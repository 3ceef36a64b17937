"""fidstore fit."""

import sys

from . import options
from .file_options import Encoding, Files, Separator


def fit(files: Files, spec: options.SpecFile, separator: Separator = None, encoding: Encoding = None) -> None:
    """Print a spec with the edges of its uniform, quantile and tree encoders fitted to a file's first rows."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.files import DataSet, Dialect
    from ..featurizer.inference.fitting import fit_edges

    fitted = fit_edges(Dialect(separator, encoding).put_in(Spec.load(spec)), DataSet(files))
    document = tomlkit.parse(spec.read_text(encoding="utf-8-sig"))
    for slot, encoder in fitted.items():
        table = tomlkit.inline_table()
        table.update(encoder)
        document["slots"][slot]["encoder"] = table  # pyright: ignore[reportIndexIssue]
    sys.stdout.buffer.write(tomlkit.dumps(document).encode())
