"""Saves one fit of every kind, with what each answers once it is loaded.

Run this once with each release installed: `python tests/released/record_files.py 0.2.0`.
"""

import json
import sys
import warnings
from pathlib import Path

from record_pickles import DATA, answers, results

import likely as lk


def fits():
    made = {label: each for label, each in results().items() if isinstance(each, lk.Fit)}
    counts = lk.glm("count ~ x + cr(z, df=3)", DATA, family="poisson", exposure="w")
    return made | {
        "clustered": counts.robust("hc1", cluster="g"),
        "clustered lm": lk.lm("y ~ x + z", DATA).robust(cluster="w"),
        "aliased": lk.lm("y ~ x + I(2 * x) + C(g, ref='b') + scale(z)", DATA),
        "given theta": lk.glm("count ~ x", DATA, family="negative_binomial", theta=2),
        "tweedie": lk.glm("count ~ bs(x, df=4)", DATA, family="tweedie", power=1.5),
        "penalised classes": lk.glm("g ~ x + z", DATA, family="multinomial", penalty=0.1),
    }


def write_files(name, samples):
    folder = Path(__file__).with_name(name)
    folder.mkdir()
    record = {}
    for label, fit in samples.items():
        fit.save(path := folder / f"{label.replace(' ', '_')}.json")
        record[path.name] = answers(lk.load(path))
    folder.with_name(f"{folder.name}.answers.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_files(sys.argv[1], fits())
