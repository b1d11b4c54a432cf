"""The version of the package, which every result records."""

VERSION = "0.3.0"
VERSION_METADATA = {"holofermi_version": VERSION}
