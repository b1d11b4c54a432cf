"""Figures can be drawn and saved from several threads."""

from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np

import holofermi as hf
from holofermi.report.journal import use_journal_style


def test_threads_give_identical_figures_and_restore_rcparams(tmp_path):
    spectrum = hf.gridded(np.arange(4.0), np.arange(3.0), np.arange(1.0, 13).reshape(4, 3))

    def render_figure(index):
        ax = hf.plot_spectrum(spectrum)
        hf.save_figure(ax, path := tmp_path / f"{index}.png", width=2)
        return path.read_bytes()

    expected, parameters = render_figure("serial"), mpl.rcParams.copy()
    with ThreadPoolExecutor(3) as pool:
        images = list(pool.map(render_figure, range(4)))
    plt.close("all")
    assert mpl.rcParams == parameters
    assert set(images) == {expected}


def test_style_does_not_undo_other_settings():
    with mpl.rc_context():
        with use_journal_style():
            mpl.rcParams["image.cmap"] = "gray"
        assert mpl.rcParams["image.cmap"] == "gray"
