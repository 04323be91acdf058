from evoray.data.dataset import Dataset
from evoray.prompts.instruction import Instruction, describe_task, render, text_of

DATA = Dataset(["text", "aspect"], "label", ["bad", "good", "so-so"], {})
ROW = {"text": "Nice screen", "aspect": "screen", "label": "good"}
EXAMPLE = {"text": "Loud fan", "aspect": "fan", "label": "bad"}


def test_the_row_follows_the_definition_and_the_examples_without_its_answer():
    instruction = Instruction("Judge it.", (EXAMPLE,))
    assert text_of(instruction, DATA) == "Judge it.\n\nText: Loud fan\nAspect: fan\nLabel: bad"
    assert (
        render(instruction, ROW, DATA) == f"{text_of(instruction, DATA)}\n\nText: Nice screen\nAspect: screen\nLabel:"
    )


def test_a_placeholder_takes_its_column_and_the_other_columns_still_follow():
    assert render(Instruction("How is the {aspect}?"), ROW, DATA) == "How is the screen?\n\nText: Nice screen\nLabel:"


def test_braces_backslashes_and_the_target_column_stay_text():
    row = {"text": r"{aspect} \1 %s {0}", "aspect": "{text}", "label": "good"}
    rendered = render(Instruction('{"a": {}} {label} {text} / {aspect} {'), row, DATA)
    assert rendered == '{"a": {}} {label} {aspect} \\1 %s {0} / {text} {\n\nLabel:'


def test_no_instruction_leaves_the_row_alone():
    assert render(Instruction(""), ROW, DATA) == "Text: Nice screen\nAspect: screen\nLabel:"


def test_a_starting_instruction_is_written_from_the_columns_and_labels():
    assert describe_task(DATA) == "Classify the text and the aspect as bad, good or so-so."
    assert describe_task(Dataset(["news_story"], "summary", [], {})) == "Write the summary for the news story."
