"""A saved fit keeps the meaning that its formula had when it was saved."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from record_release import new_rows

import likely as lk
from references import each, numbers


@pytest.mark.filterwarnings("ignore::likely.AliasWarning")
@each(json.loads(Path(__file__).with_name("release_0.2.0.json").read_text()))
def test_it_predicts_as_it_did_also_when_saved_again(case, tmp_path):
    path = tmp_path / "fit.json"
    path.write_text(json.dumps(case["file"]))
    for _ in range(2):
        fit = lk.load(path)
        assert (fit.formula, fit.names) == (f"y ~ {case['id']}", case["names"])
        assert_allclose(fit.predict(new_rows()), numbers(case["predictions"]), rtol=1e-9)
        fit.save(path)
