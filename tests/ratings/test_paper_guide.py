"""The paper guide runs as written on the file of the study that it cites."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

from qoelab import ratings

GUIDE = (Path(__file__).parents[2] / "docs/paper_guide.md").read_text(encoding="utf-8")


def test_paper_guide_gives_its_numbers_and_files(shared, qoe):
    shutil.copy(shared / "data/analysis/as_saved/mushra_speech_codec_lists.csv", "ratings.csv")
    for command in re.findall(r"```console\n(.*)\n```", GUIDE):
        qoe(*shlex.split(command)[1:])
    session = doctest.DocTestParser().get_doctest(GUIDE, {}, "paper_guide", None, 0)
    assert doctest.DocTestRunner().run(session, clear_globs=False).failed == 0
    assert all(Path("paper", name).exists() for name in ("conditions.pdf", "conditions.tex", "contrasts.tex"))
    for row in ratings.scores("ratings.csv").conditions.itertuples():
        assert f"| {row.condition} | {row.score:.1f} | {row.ci_low:.1f} to {row.ci_high:.1f} |" in GUIDE
    assert f"{session.globs['effects'].contrasts['differ'].sum()} of the 36 pairs" in GUIDE
