"""Maps the four code folders into the one package `rexdet`; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = ["core", "utils", "config", "tools"]
TOP_LEVEL = "tools/top_level"

inner = find_packages(
    include=[*FOLDERS, *(f"{folder}.*" for folder in FOLDERS)],
    exclude=[TOP_LEVEL.replace("/", ".")],
)
setup(
    packages=["rexdet", *(f"rexdet.{name}" for name in inner)],
    package_data={
        "rexdet.core.storage": ["*.json"],
        "rexdet.tools.workflows.label": ["page/*"],
        "rexdet.utils.report": ["*.html"],
        "rexdet.utils.serving": ["page/*"],
    },
    package_dir={"rexdet": TOP_LEVEL, **{f"rexdet.{folder}": folder for folder in FOLDERS}},
)
