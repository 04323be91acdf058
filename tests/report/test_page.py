"""report.html in headless Chromium, which `.ci/run` installs."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import evoray
from tests.methods.mopo.support import TASK, writer
from tests.methods.prompt.hotel import ROWS, chat_spec, hotel
from tests.methods.prompt.support import spec_of
from tests.support import is_operator, last_turn
from tests.weights.support import saved, tiny

pytestmark = [pytest.mark.long, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")]
HOSTILE = "</script><img src=x onerror=document.title='run'> <b>{{ 7 * 7 }}</b> & <!--"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def opened(folder):
    """Offline. The page has to ask for nothing, log no error, and fit a wide and a narrow screen."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page(offline=True)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
        page.goto((folder / "report.html").as_uri(), timeout=120_000)
        expect(page.locator(".plot:not(:has(.main-svg))")).to_have_count(0)
        yield page
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_function(f"document.documentElement.scrollWidth <= {width}")
        assert faults == [] and page.title().endswith("evoray report") and not page.locator("body img, a[href]").count()


def test_a_prompt_report_opens_with_the_decision_and_a_point_shows_its_origin(endpoint, tmp_path):
    result = evoray.run(spec_of(endpoint, instructions=[f"Route it. {HOSTILE}"], generations=3), out=tmp_path)
    best, gain = result.best, result.gain
    with opened(tmp_path) as page:
        expect(page.locator("h2").first).to_contain_text(f"{gain.mean:+.3f} (95% interval {gain.low:+.3f}")
        expect(page.locator(".recommended dd").first).to_have_text(f"{best.test['accuracy']:.3f}")
        expect(page.locator(".start pre")).to_contain_text(HOSTILE)
        expect(page.locator("#mistakes tr")).to_have_count(1 + len(result.mistakes))
        expect(page.locator("#operators")).to_contain_text(best.operator)
        expect(page.locator("#usage")).to_contain_text(f"{result.usage.calls:,}")
        expect(page.locator("#chosen li").first).to_contain_text(f"{best.id} {best.operator}")
        assert page.locator("#chosen ins, #chosen del").count()
        start = page.locator("#front .scatterlayer .trace").nth(2).locator(".point")
        start.scroll_into_view_if_needed()
        start.click(force=True)
        expect(page.locator("#chosen pre")).to_have_text(result.baseline.text)
        page.locator("#front .best button").click()
        expect(page.locator("#chosen h3")).to_contain_text(best.id)


def test_a_change_can_be_approved_from_its_diff_its_scores_and_its_rows(endpoint, tmp_path):
    def with_a_cost(body):
        """The new rules reword a label's meaning too, and make the model wrong on the staff's rows."""
        status, reply = hotel(body)
        message = reply["choices"][0]["message"]
        if is_operator(body):
            message["content"] += f"<old>bill.</old><new>total bill.</new><reason>Because {HOSTILE}</reason>"
        elif "Watch" in body["messages"][0]["content"] and ROWS[last_turn(body)[9:-11]]["topic"] == "staff":
            message["content"] = message["content"].replace("staff", "food")
        return status, reply

    spec = chat_spec(endpoint, generations=5, population=5, examples=0, **{"model.price": {"input": 1, "output": 1}})
    endpoint.answer = with_a_cost
    result = evoray.run(spec, {"data.limit": None}, out=tmp_path)
    best, changes = result.best, result.changes
    with opened(tmp_path) as page:
        expect(page.locator("#change .lines li").first).to_have_text("- `price`: the bill.")
        expect(page.locator("#change .added")).to_contain_text("- Watch for")
        expect(page.locator("#reasons")).to_contain_text(HOSTILE)
        assert "".join(page.locator("#diff :not(del)").all_text_contents()) == best.text
        expect(page.locator("#fields tr", has_text="topic accuracy")).to_contain_text(
            f"{best.test['topic_accuracy']:.3f}"
        )
        expect(page.locator(".labels tr", has_text="staff").locator(".worse").first).to_contain_text("1.00 \u2192 0.00")
        expect(page.locator(".matrix tr", has_text="staff").last).to_contain_text(
            str(best.confusions["topic"]["staff"]["food"])
        )
        expect(page.locator("#broken tr")).to_have_count(1 + changes.broken)
        expect(page.locator("#fixed tr")).to_have_count(1 + changes.fixed)
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.locator("#prompts .recommended .copy").first.click()
        expect(page.locator("#prompts .copy").first).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == best.template.messages[0]["content"]
        assert page.evaluate(
            "[...document.querySelectorAll('#prompts pre')].every(e => e.scrollHeight <= e.clientHeight)"
        )
        plotted = page.evaluate("run.figures.front[0].data[3].x[0]")
        assert plotted == pytest.approx(1000 * best.validation["cost"])
        expect(page.locator("#front .xtitle")).to_contain_text("cost of 1,000 rows")


def test_three_objectives_get_their_pairs_and_a_cube_and_names_stay_text(endpoint, tmp_path):
    rubrics = {"<a href='x'>tone</a>": "Is it kind?"}
    spec = spec_of(endpoint, rubrics=rubrics, objectives=["accuracy", *rubrics, "cost"], generations=1)
    world = endpoint.answer
    endpoint.answer = lambda body: (writer if "Rubric:" in body["messages"][-1]["content"] else world)(body)
    evoray.run(spec, {"data.limit": {"validation": 8, "test": 8}}, out=tmp_path)
    with opened(tmp_path) as page:
        expect(page.locator("#front .plot")).to_have_count(4)
        expect(page.locator("#front .plot").last.locator("canvas")).to_have_count(1)
        expect(page.locator("#front .xtitle").first).to_contain_text("<a href='x'>tone</a>")


def test_a_mopo_report_shows_the_texts_by_condition_and_layer_2(endpoint, tmp_path):
    endpoint.answer = writer
    result = evoray.run("mopo", TASK | {"model": {"name": "mock", "base_url": endpoint.url}}, out=tmp_path)
    with opened(tmp_path) as page:
        expect(page.locator("h2").first).to_contain_text(f"Test mean changes by {result.gain.mean:+.3f}")
        expect(page.locator("#texts tr", has_text="late autumn")).to_contain_text(result.best.texts["late autumn"][0])
        expect(page.locator("#layer2")).to_contain_text(result.layer2[0]["text"])


def test_an_ega_report_shows_both_curves_and_the_founders_shares(tmp_path):
    from evoray.weights.models import read_tokenizer

    founder = saved(tiny(labels=None), tmp_path / "wiki", read_tokenizer(None, "The vocabulary"))
    spec = {"data.path": "recipe:tickets", "founders": [founder], "population": 6, "generations": 8, "actors": 1}
    result = evoray.run("ega", spec | {"model.max_length": 32}, out=tmp_path / "run")
    assert result.best.ancestry and result.best.ancestry.keys() <= {"wiki", "random"}
    with opened(tmp_path / "run") as page:
        expect(page.locator("#progress .legendtext")).to_contain_text(["train, best", "validation, best"])
        for group in result.best.ancestry:
            expect(page.locator("#ancestry")).to_contain_text(group)
        expect(page.locator("#mistakes")).to_contain_text(result.mistakes[0].inputs["ticket"])
