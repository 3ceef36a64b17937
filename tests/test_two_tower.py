import runpy

from .servers import ROOT


def test_neighbours_of_a_two_tower_model_have_the_items_hidden_topic(capsys):
    runpy.run_path(str(ROOT / "examples" / "two_tower.py"))["main"]()
    assert float(capsys.readouterr().out.split()[-1]) > 0.8  # chance gives 0.1
