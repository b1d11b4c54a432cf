"""The commands for measured cuts: `arpes`, `inspect` and `simulate`."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holofermi.arpes.settings import ArpesSettings
from holofermi.cli.flags import print_message
from holofermi.cli.optics import OPTICAL_OPTIONS, simulate_spectra
from holofermi.cli.options import (
    FigureFormat,
    Format,
    OutputDirectory,
    Overwrite,
    build_option,
    with_settings,
)
from holofermi.errors import ComputationError, InputError

if TYPE_CHECKING:
    from holofermi.arpes.simulation import Phonon

Cut = Annotated[Path, typer.Argument(help="An Igor, SES, NeXus/HDF5, NetCDF or table file.")]


def _option(text: str) -> typer.models.OptionInfo:
    return typer.Option(help=text)


@with_settings
def arpes(
    files: Annotated[list[Path], typer.Argument(help="One cut, a stack, or the cuts of a series.")],
    output: OutputDirectory,
    settings: ArpesSettings,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Fit the self-energy of an ARPES cut or series, and say whether it supports a geometry."""
    if settings.geometry:  # nothing else needs JAX
        from holofermi.dirac.meshing import prepare_kernels
        from holofermi.io.compilation import use_compile_cache

        use_compile_cache()
        prepare_kernels()  # on a spare core, while the bands are fitted
    from holofermi.arpes.run import run_arpes
    from holofermi.report.arpes_text import format_summary

    summary = run_arpes(files, output, settings, overwrite, progress=True, format=format)
    if summary["status"] == "failed":
        raise ComputationError(f"{summary['reasons'][0]} The MDC fits are in {output}.")
    print_message(format_summary(summary))
    print(f"Wrote {output / 'report.html' if settings.report else output}")


def inspect(
    file: Cut,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The picture to write. [default: a temporary PNG]"),
    ] = None,
    select: str | None = build_option(ArpesSettings, "select"),
    axes: str | None = build_option(ArpesSettings, "axes"),
    loader: str | None = build_option(ArpesSettings, "loader"),
    normal_emission: float | None = build_option(ArpesSettings, "normal_emission"),
    overwrite: Overwrite = False,
) -> None:
    """Print a cut's axes, units and metadata, and draw it."""
    if output and output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{output} must end in .png, .pdf or .svg.")
    from holofermi.arpes.calibration.inspection import inspect_cut

    print_message(
        inspect_cut(file, output, select, axes, normal_emission, overwrite, loader=loader)
    )


def simulate(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .csv or .nc file to write.")],
    sample: Annotated[str, _option("One of Table 2's samples, or gold.")] = "OD23K",
    temperature: Annotated[str, _option("In K. Several, as in 8,100, make a series.")] = "8",
    counts: Annotated[float, _option("At the brightest pixel.")] = 20_000,
    v_fermi: Annotated[float, _option("Over the first 20 meV at 8 K, in eV Å.")] = 2.0,
    v_bare: Annotated[float | None, _option("In eV Å, instead of --v-fermi.")] = None,
    offset: Annotated[float, _option("G0, in eV.")] = 0.015,
    phonons: Annotated[
        str, _option("ENERGY:COUPLING[:WIDTH] of each, in eV, with commas between; or none.")
    ] = "0.07:0.35",
    waterfall: Annotated[
        str, _option("ENERGY:COUPLING[:WIDTH] of a high-energy mode, in eV; or none.")
    ] = "none",
    liquid: Annotated[str, _option("power-law (Eq. 20) or black-hole (Eq. 74).")] = "power-law",
    k_dependence: Annotated[float, _option("Of the exponent: 1 is Eq. 21, 0 none.")] = 1.0,
    k_in_real_part: Annotated[bool, _option("Whether the real part depends on k too.")] = True,
    coupling_slope: Annotated[float, _option("d ln(lambda)/dk of the electrons, in Å.")] = 0.0,
    offset_slope: Annotated[float, _option("d ln(G0)/dk, in Å.")] = 0.0,
    phonon_slope: Annotated[float, _option("d ln(lambda)/dk of the phonons, in Å.")] = 0.0,
    alpha_drift: Annotated[float, _option("d(alpha)/dT, in 1/K.")] = 0.0,
    curvature: Annotated[float, _option("Of the bare band, in Å.")] = 0.0,
    matrix_slope: Annotated[float, _option("Of the matrix element, in Å.")] = 0.0,
    second_band: Annotated[float, _option("Its weight beside the first.")] = 0.0,
    splitting: Annotated[float, _option("The second band's k_F less the first's.")] = -0.04,
    replica: Annotated[float, _option("The relative weight of each of two replicas.")] = 0.0,
    replica_shift: Annotated[float, _option("Their displacement along k, in 1/Å.")] = 0.244,
    both_branches: Annotated[bool, _option("Whether the cut runs through Γ.")] = False,
    gap: Annotated[float, _option("A superconducting one, in eV.")] = 0.0,
    pair_breaking: Annotated[float, _option("The gap's broadening, as a fraction of it.")] = 0.1,
    background: Annotated[float, _option("Below E_F, as a fraction of the peak.")] = 0.005,
    background_slope: Annotated[float, _option("Its relative slope along k, in Å.")] = 0.0,
    background_rise: Annotated[float, _option("Its relative rise with depth, in 1/eV.")] = 0.0,
    dark: Annotated[float, _option("Also above E_F, as a fraction of the peak.")] = 0.0,
    energy_resolution: Annotated[float, _option("FWHM in eV.")] = 0.006,
    k_resolution: Annotated[float, _option("FWHM in 1/Å.")] = 0.004,
    energy_tail: Annotated[float, _option("The resolution's Lorentzian FWHM, in eV.")] = 0.0,
    k_tail: Annotated[float, _option("The resolution's Lorentzian FWHM, in 1/Å.")] = 0.0,
    shirley: Annotated[float, _option("A Shirley background, as a fraction of the peak.")] = 0.0,
    mesh: Annotated[float, _option("The relative RMS of a periodic gain pattern.")] = 0.0,
    mesh_period: Annotated[float, _option("Its wavelength, in pixels.")] = 8.0,
    mesh_shape: Annotated[str, _option("hexagonal or square.")] = "hexagonal",
    mesh_angle: Annotated[float, _option("Its rotation from the slit, in degrees.")] = 10.0,
    pixel_blur: Annotated[float, _option("The spread of each count, in pixels.")] = 0.0,
    gain_scatter: Annotated[float, _option("The relative scatter of the channels' gains.")] = 0.0,
    nonlinearity: Annotated[float, _option("The relative excess at the brightest pixel.")] = 0.0,
    edge_bend: Annotated[float, _option("The edge's rise to the ends of the slit, in eV.")] = 0.0,
    fermi_level: Annotated[float, _option("Its offset on the energy axis, in eV.")] = 0.0,
    fermi_kinetic_energy: Annotated[
        float | None, _option("In eV. With it, the axes are kinetic energy and angle.")
    ] = None,
    optics: Annotated[
        bool, typer.Option("--optics", help="Simulate the optical conductivity instead of a cut.")
    ] = False,
    alpha: Annotated[float, _option("With --optics: the exponent, alpha or nu.")] = 0.55,
    beta: Annotated[float, _option("With --optics: the power law's thermal factor.")] = 3.4,
    calibration: Annotated[float, _option("With --optics: the smooth errors of gain.")] = 0.01,
    noise: Annotated[float, _option("With --optics: the relative noise of each point.")] = 0.003,
    tc: Annotated[float, _option("With --optics: the superconducting T_c, in K.")] = 0.0,
    seed: Annotated[int, _option("Of the noise and the gains.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate an ARPES cut or series of a cuprate, or its optical conductivity."""
    options = dict(locals())
    del options["context"], options["optics"]
    stated = [name for name in options if context.get_parameter_source(name).name != "DEFAULT"]  # type: ignore[union-attr]
    if optics:
        simulate_spectra({name: options[name] for name in stated})
        return
    if misplaced := [name for name in stated if name in OPTICAL_OPTIONS]:
        raise InputError(f"`{misplaced[0]}` applies only with `optics=True`.")
    options = {name: value for name, value in options.items() if name not in OPTICAL_OPTIONS}
    from holofermi.arpes.simulation import Instrument, simulate_cut
    from holofermi.io.output import stage_file
    from holofermi.spectra.files import check_spectrum_suffix, write_points

    check_spectrum_suffix(options.pop("output"))
    temperatures = ArpesSettings.get_option_fields()["temperature"].option.validate(
        "temperature", temperature
    )
    instrument = Instrument(**{field.name: options.pop(field.name) for field in fields(Instrument)})
    options["temperature"] = temperatures if len(temperatures) > 1 else temperatures[0]
    options["phonons"] = _parse_modes("phonons", phonons)
    modes = _parse_modes("waterfall", waterfall)
    options["waterfall"] = modes[0] if modes else None
    if len(modes) > 1:
        raise InputError(f"`waterfall` is {waterfall!r}, but it takes only one mode.")
    with stage_file(output, options.pop("overwrite")) as file:
        cut = simulate_cut(instrument=instrument, **options)
        write_points(cut, (str(cut.dims[-2]), str(cut.dims[-1]), "intensity"), file)
    print(f"Wrote {output}")


def _parse_modes(name: str, text: str) -> list["Phonon"]:
    from holofermi.arpes.simulation import Phonon

    try:
        modes = [] if text.lower() == "none" else text.split(",")
        numbers = [[float(number) for number in mode.split(":")] for mode in modes]
    except ValueError:
        numbers = [[]]
    if any(len(mode) not in (2, 3) for mode in numbers):
        raise InputError(
            f"`{name}` is {text!r}, but a mode is ENERGY:COUPLING[:WIDTH] in eV, like 0.04:0.2."
        )
    return [Phonon(*mode) for mode in numbers]
