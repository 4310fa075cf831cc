import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

plt.switch_backend("agg")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
