"""Entry point of `python -m holofermi`."""

from holofermi.cli import main

if __name__ == "__main__":
    main()
