"""`holofermi examples`."""

import shlex
import shutil

from holofermi.cli.options import OutputDirectory, Overwrite
from holofermi.io.output import stage_directory
from holofermi.spectra.examples import EXAMPLES, example


def copy_examples(output: OutputDirectory, overwrite: Overwrite = False) -> None:
    """Copy the example spectra into a directory, and print how to fit them."""
    with stage_directory(output, overwrite) as directory:
        for name in EXAMPLES:
            shutil.copy(example(name), directory)
    for name, options in EXAMPLES.items():
        print(f"holofermi fit {shlex.quote(str(output / example(name).name))} {options} -o {name}")
