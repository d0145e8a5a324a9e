"""Where schemes are: shipped in `prompts/` or in a user's folder, and each version in a subfolder."""

import os
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from llm_explainer.core.errors import InputError


class Located(NamedTuple):
    folder: Path
    identity: str  # which says what version it is


@dataclass(frozen=True)
class SchemeFolders:
    """Of one kind of scheme, which is known by the name of the `file` that defines it."""

    file: str

    def versions_in(self, folder: Path) -> dict[int, Path]:
        """Its subfolders v1, v2 and so on."""
        found = [file.parent for file in folder.glob(f"v*/{self.file}") if re.fullmatch(r"v\d+", file.parent.name)]
        return dict(sorted((int(version.name[1:]), version) for version in found))

    def shipped(self) -> dict[str, dict[int, Path]]:
        folders = sorted(Path(str(files("llm_explainer.prompts"))).glob("*/"))
        return {folder.name: versions for folder in folders if (versions := self.versions_in(folder))}

    def find(self, name: str) -> Located | None:
        """NAME is a shipped scheme or a folder. If it has versions, NAME@VERSION chooses one, and NAME the newest."""
        match = re.fullmatch(r"(.+)@v?(\d{1,9})", name)
        base = match[1] if match else name
        home = Path(os.path.expanduser(base.removesuffix(self.file)))  # noqa: PTH111  (Path's raises for "~x")
        if versions := self.shipped().get(base) or (name and self.versions_in(home)):
            number = int(match[2]) if match else max(versions)
            if number not in versions:
                raise InputError(f"{base} has no version {number}; it has {', '.join(map(str, versions))}")
            return Located(versions[number], f"{base}@{number}")
        return Located(home, name) if name and not match and home.is_dir() else None

    def names(self, folder: Path) -> list[str]:
        """Of each shipped version, and of those in the subfolders of `folder`."""
        names = [f"{name}@{version}" for name, versions in self.shipped().items() for version in versions]
        for own in sorted(folder.glob("*/")):
            names += [str(own)] if (own / self.file).is_file() else [f"{own}@{n}" for n in self.versions_in(own)]
        return names


def inside(folder: Path, file: str) -> Path:
    if (folder / file).is_symlink():  # a stranger's scheme must not send other files to an LLM
        raise InputError(f"{folder / file} is a link; a scheme's files must be in its folder")
    return folder / file
