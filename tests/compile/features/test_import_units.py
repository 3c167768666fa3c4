"""`results import` takes a file in the history's units, and an export in the line's."""

import pytest

from millside_compile.results import id_columns, import_results
from millside_compile.tables import read_table
from tests.support.intake import Rig


@pytest.mark.parametrize(
    "text",
    [
        "coil_id,quality\nA,102\nB,>150\nC,131 H\nD,-9999\n",
        "coil_id,quality,agent_applied\nA,10.2,0\nB,15,0\nC,13.1,0\nD,,0\n",
    ],
)
def test_column_scale_converts_a_plants_file_and_the_tags_scale_does_not(tmp_path, text):
    quality = {"column": "quality", "scale": 0.01, "column_scale": 0.1}
    rig = Rig(tmp_path, {"sql": "sqlite:///lab.db", "query": "SELECT 1", "result": {"quality": quality}})
    rig.request("A", "B", "C", "D")
    (path := tmp_path / "lab.csv").write_text(text)
    table = read_table([path], text=id_columns(rig.line), as_written=True)
    import_results(rig.journal, rig.line, table, path.name)
    assert rig.qualities() == pytest.approx({"A": 10.2, "B": 15, "C": 13.1})
