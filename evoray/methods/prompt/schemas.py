"""What follows from `tools` and `response_format`: the prompt is a chat, and its descriptions are part of it."""

from evoray.data.dataset import Dataset
from evoray.data.tools import Tools
from evoray.errors import InputError
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts.earlier import Earlier
from evoray.prompts.genome import descriptions_of
from evoray.prompts.instruction import fields, placeholders
from evoray.prompts.messages import Message
from evoray.prompts.schemas import descriptions_in
from evoray.prompts.task import with_single_braces, written_start


def tools_to_read(spec: PromptSpec) -> Tools | None:
    """An empty list asks for the rows' own tools. A model that is not at a given URL gets those as text."""
    models = spec.task_models().values()
    takes_any = not spec.pipeline and all(each.base_url and "tools" not in each.extra_body for each in models)
    return spec.tools or ([] if takes_any and spec.tools is None else None)


def with_schemas(spec: PromptSpec, data: Dataset, earlier: Earlier) -> tuple[PromptSpec, Earlier]:
    """An example would show a tool call as text, and teach the model to write one, so tools get no examples."""
    if data.tools:
        spec = spec.model_copy(update={"tools": list(data.tools), "examples": 0, "match": "json"})
    described = descriptions_in(spec.schemas())
    if not described and any(map(descriptions_of, earlier.genomes)):
        raise InputError("start_from: its prompts describe tools or a response_format. Give those schemas again.")
    if not spec.schemas():
        return spec, earlier
    if any("messages" not in each for each in earlier.genomes):
        raise InputError("start_from: tools and response_format need a chat, and its prompts are none.")
    genomes = [
        {**each, "descriptions": {name: descriptions_of(each).get(name, text) for name, text in described.items()}}
        for each in earlier.genomes
    ]
    chat = spec.messages or (_chat(spec, data) if spec.instructions or not genomes else [])
    settings = {"messages": chat, "instructions": [], "constrain": False}
    return spec.model_copy(update=settings), Earlier(genomes, earlier.task)


def _chat(spec: PromptSpec, data: Dataset) -> list[Message]:
    default = data.system if data.tools else written_start(data, "json", None)
    text = with_single_braces(next(iter(spec.instructions), default), data)
    if text:
        return [Message(role="user" if placeholders(text, data.inputs) else "system", content=text)]
    slots = {column: f"{{{column}}}" for column in data.inputs}
    return [Message(role="user", content=fields(slots, slots, data) if len(slots) > 1 else slots[data.inputs[0]])]
