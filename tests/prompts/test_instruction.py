from evoray.data.dataset import Dataset
from evoray.prompts.instruction import Instruction, filling_rules
from evoray.prompts.task import with_single_braces, written_start

DATA = Dataset(["text", "aspect"], "label", ["bad", "good", "so-so"], {})
ROW = {"text": "Nice screen", "aspect": "screen", "label": "good"}
EXAMPLE = {"text": "Loud fan", "aspect": "fan", "label": "bad"}


def test_the_row_follows_the_definition_and_the_examples_without_its_answer():
    instruction = Instruction("Judge it.", (EXAMPLE,))
    assert instruction.text(DATA) == "Judge it.\n\nText: Loud fan\nAspect: fan\nLabel: bad"
    assert instruction.render(ROW, DATA) == f"{instruction.text(DATA)}\n\nText: Nice screen\nAspect: screen\nLabel:"


def test_a_placeholder_takes_its_column_and_the_other_columns_still_follow():
    assert Instruction("How is the {aspect}?").render(ROW, DATA) == "How is the screen?\n\nText: Nice screen\nLabel:"


def test_braces_backslashes_and_the_target_column_stay_text():
    row = {"text": r"{aspect} \1 %s {0}", "aspect": "{text}", "label": "good"}
    rendered = Instruction('{"a": {}} {label} {text} / {aspect} {').render(row, DATA)
    assert rendered == '{"a": {}} {label} {aspect} \\1 %s {0} / {text} {\n\nLabel:'


def test_no_instruction_leaves_the_row_alone():
    assert Instruction("").render(ROW, DATA) == "Text: Nice screen\nAspect: screen\nLabel:"


def test_a_start_is_written_from_the_columns_and_labels_and_asks_for_the_answer_alone():
    start = written_start(DATA, "label", "generate")
    assert start == "Classify the text and the aspect as bad, good or so-so. Reply with the label alone."
    news = Dataset(["news_story"], "summary", [], {"train": []}, system="You edit a paper.")
    start = written_start(news, "exact", "generate")
    assert start == "You edit a paper.\nWrite the summary for the news story. Reply with the summary alone."


def test_double_braces_are_a_placeholder_only_around_an_input():
    text = with_single_braces('{{text}} {{ Aspect }} {{label}} {{"a": 1}}', DATA)
    assert text == '{text} {aspect} {{label}} {{"a": 1}}'


def test_options_are_listed_an_empty_input_is_left_out_and_an_export_says_both():
    row = {"data.q": "Which?", "hint": "", "choices": '["tea", "milk"]', "answer": "1"}
    keys = {"options": "choices", "first_option": "0", "titles": {"data.q": "q"}}
    data = Dataset(["data.q", "hint", "choices"], "answer", ["0", "1"], {"train": [row]}, **keys)
    assert Instruction("Pick.").render(row, data) == "Pick.\n\nQ: Which?\nChoices: \n0. tea\n1. milk\nAnswer:"
    rules = filling_rules(data)
    assert rules["omit_line_if_empty"] == {"hint": "Hint: "} and rules["options"]["first_name"] == "0"


def test_an_example_shows_the_first_of_its_accepted_answers():
    data = Dataset(["q"], "answer", [], {}, lists="any")
    assert Instruction("Say.", ({"q": "Where?", "answer": '["Oslo", "in Oslo"]'},)).text(data).endswith(": Oslo")
