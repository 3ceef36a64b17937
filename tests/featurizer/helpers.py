from fidstore.featurizer import Featurizer

from ..conftest import make_spec


def fids_by_slot(slots, rows, **options):
    batch = Featurizer(make_spec(slots))(rows, **options)
    return batch.split(batch.fids.tolist())


def one_fid(value, **slot):
    return fids_by_slot({"x": {"id": 7, **slot}}, [{"x": value}])["x"][0][0]
