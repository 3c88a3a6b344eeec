"""The manual's own parameter files."""

import re

from support import REPOSITORY


def manuals_file(folder, page, number=0):
    texts = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / f"docs/{page}.md").read_text(), re.S)
    (folder / "manual.yaml").write_text(texts[number])
    return folder / "manual.yaml"
