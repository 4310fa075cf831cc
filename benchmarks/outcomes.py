"""What a benchmark file measured, as a table and as a file that the published page is made from."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

THREADS = int(os.environ.get("LIKELY_BENCH_THREADS", "2"))
FOLDER = Path(__file__).parents[1] / ".benchmarks"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


@dataclass
class Outcome:
    problem: str
    ours: float
    floor: float | None
    note: str
    headline: bool
    peers: dict[str, float] = field(default_factory=dict)
    #: Peers that were already far behind at a setting too loose to agree.
    unfinished: dict[str, float] = field(default_factory=dict)
    disagreed: list[str] = field(default_factory=list)
    #: Of a headline: the share of our work that ran on one thread.
    serial: float | None = None

    @property
    def ratio(self):
        return min(self.peers.values(), default=float("nan")) / self.ours

    @property
    def is_loss(self):
        return self.ratio < max(self.floor or 0, 1)

    def on_cores(self, cores):
        """Our seconds by Amdahl's law."""
        serial = self.serial
        return self.ours * (serial + (1 - serial) / cores) / (serial + (1 - serial) / THREADS)

    def cells(self):
        ranked = sorted(self.peers.items(), key=lambda peer: peer[1])
        peers = [f"{name} {duration(seconds)}" for name, seconds in ranked]
        peers += [f"{name} over {duration(t)}" for name, t in self.unfinished.items()]
        peers += [f"{name} disagrees" for name in self.disagreed]
        ratio = f"{self.ratio:.{2 if self.ratio < 2 else 1 if self.ratio < 20 else 0}f}x"
        ratio = f"{self.ratio:.2g}x" if self.ratio < 0.1 else ratio
        floor = f"{self.floor:.3g}x" if self.floor else ""
        ratio = f"**{ratio}**" if self.is_loss else ratio
        return [self.problem, duration(self.ours), ratio, floor, ", ".join(peers), self.note]


@dataclass
class Results:
    outcomes: list[Outcome] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)

    def markdown(self):
        head = ["Problem", "likely", "Ratio", "Floor", "Peers, fastest first", "Our time is"]
        width = len(head) if any(outcome.note for outcome in self.outcomes) else -1
        rows = [outcome.cells()[:width] for outcome in self.outcomes]
        facts = (f"- {fact}" for fact in self.facts)
        return "\n".join([table(head[:width], rows) if rows else "", "", *facts]).strip()

    def save(self, name):
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{name}.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, name):
        saved = json.loads((FOLDER / f"{name}.json").read_text())
        return cls([Outcome(**each) for each in saved["outcomes"]], saved["facts"])
