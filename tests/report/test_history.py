import numpy as np
import pytest

import evoray
from evoray.engine.specs import view_of
from evoray.report.changes import word_changes
from evoray.report.page import history, write_report
from evoray.search.candidates import Candidate, Generation, Objective, Score
from tests.methods.prompt.support import spec_of
from tests.support import error


def generation(number, *points):
    children = [
        Candidate(f"{number}{each}", number, "", (), {}, Score(dict(zip("ab", each, strict=False)))) for each in points
    ]
    return Generation(number, tuple(children), (), {})


def test_hypervolume_counts_all_candidates_so_far_and_none_without_scores():
    past = [generation(0, (0, 0), (1, 10)), generation(1, ()), generation(2, (1, 0))]
    volumes = history.hypervolumes(past, [Objective("a", maximize=True), Objective("b", maximize=False)])
    assert np.multiply(volumes, 1.1**2) == pytest.approx([0.21, 0.21, 1.21])


def test_changes_mark_whole_words():
    parts = word_changes("Route the ticket.", "Sort the ticket now.")
    assert parts == [("del", "Route"), ("ins", "Sort"), ("span", " the ticket"), ("ins", " now"), ("span", ".")]


def test_a_report_can_be_built_at_any_moment_of_a_run_and_a_failed_run_has_one(endpoint, tmp_path):
    spec, pages = spec_of(endpoint, generations=5), {}
    world = endpoint.answer

    def answer(body):
        with endpoint.lock:
            if (now := evoray.load(tmp_path)).front and now.generations == 2:
                return error(401)
            if (moment := (bool(now.front), now.generations)) not in pages:
                pages[moment] = write_report(tmp_path, view_of).read_text()
        return world(body)

    endpoint.answer = answer
    with pytest.raises(evoray.RunError):
        evoray.run(spec, out=tmp_path)
    assert "There is no front yet" in pages[False, 0] and "had not ended" in pages[True, 1]
    assert "failed after 2 generations" in (tmp_path / "report.html").read_text()
