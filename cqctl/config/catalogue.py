"""The presets: commented configs whose first line says what they are."""

from pathlib import Path

from cqctl.config.messages import suggestion
from cqctl.errors import ConfigError

FOLDER = Path(__file__).with_name("presets")


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def preset(name: str) -> Path:
    if name not in presets():
        raise ConfigError(f"there is no preset {name!r}. {suggestion(name, presets())}")
    return presets()[name]


def summary(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
