"""The interface of each `_core_<level>` extension."""

from likely._core import absorbed as absorbed
from likely._core import bases as bases
from likely._core import fingerprint as fingerprint
from likely._core import glm as glm
from likely._core import levels as levels
from likely._core import likelihood as likelihood
from likely._core import objects as objects
from likely._core import resampling as resampling
from likely._core import spatial as spatial

def set_thread_limit(limit: int, /) -> None: ...
def thread_limit() -> int: ...
def work_alone() -> None: ...
def shared_seconds() -> float: ...
