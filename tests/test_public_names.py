"""The stub gives every public name a type, and importing the package loads no large library."""

import subprocess
import sys

import holofermi as hf


def test_type_checker_resolves_every_public_name(request, tmp_path):
    reveals = "".join(f"reveal_type(hf.{name})\n" for name in hf.__all__)
    script = tmp_path / "public_names.py"
    script.write_text(f"import holofermi as hf\n{reveals}")
    # The project's settings and cache, which `make test` has just filled.
    result = subprocess.run(
        [sys.executable, "-m", "mypy", script],
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("Revealed type is") == len(hf.__all__)
    assert 'is "Any"' not in result.stdout and 'is "def (*Any, **Any)' not in result.stdout


def test_import_is_lazy():
    script = "import sys, holofermi; print(*{'jax', 'numpy', 'xarray'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
