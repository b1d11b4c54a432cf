"""A command's output file, and the figure that accompanies it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from holofermi.io.output import stage_files
from holofermi.spectra.files import check_spectrum_suffix


class Destination(NamedTuple):
    """The output options of a command. If `path` is None, nothing is written."""

    path: Path | None
    plot: bool = True
    overwrite: bool = False
    format: str = "png"

    @property
    def figure_path(self) -> Path | None:
        """rn.png for rn.csv, and rn.nc.png for rn.nc, so that the two do not collide."""
        if self.path is None or not self.plot:
            return None
        is_csv = self.path.suffix.lower() == ".csv"
        return self.path.with_name(f"{self.path.stem if is_csv else self.path.name}.{self.format}")

    def __str__(self) -> str:
        return f"{self.path}, and {self.figure_path}" if self.figure_path else str(self.path)

    def compute_and_write[Result](
        self,
        compute: Callable[[], Result],
        write: Callable[[Result, Path], Any],
        draw: Callable[[Result, Any], Any],
        inputs: Sequence[Path] = (),
        panel_count: int = 1,
    ) -> Result:
        """Validate the output paths, compute the result, and write all the files or none."""
        if self.path is None:
            return compute()
        check_spectrum_suffix(self.path)
        paths = [self.path]
        if self.figure_path:
            from holofermi.report import journal

            paths += filter(None, (self.figure_path, journal.get_numbers_path(self.figure_path)))
        with stage_files(paths, self.overwrite, inputs) as files:
            result = compute()
            write(result, files[0])
            if self.figure_path:
                with journal.use_journal_style():
                    figure, ax = journal.create_figure(columns=panel_count)
                    draw(result, ax)
                    journal.write_figure(figure, files[1])
        return result
