"""Tools and response formats are sent as written, and only their descriptions evolve."""

import json
import re
import runpy

import pytest

import evoray
from evoray.operators.text.brief import OPENING
from evoray.prompts.schemas import descriptions_in, with_descriptions
from tests.support import completion, is_probe, last_turn

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Handles an order.", "parameters": ORDER}}
    for name in ("track", "refund")
]
ASKED = {"track": "Where is order", "refund": "I want my money for order", None: "Thanks for order"}


def calling(*calls, content=None):
    listed = [{"id": "c1", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for n, a in calls]
    return {"role": "assistant", "content": content, "tool_calls": listed}


def responding(message):
    return 200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]}


def world(body):
    """The model takes the first tool, unless the description of another names money."""
    text = last_turn(body)
    if OPENING in text:
        assert "tools" not in body
        return completion("<reason>It is vague.</reason><add>Use it for money.</add>")
    if is_probe(body) or "Thanks" in text:
        return completion("You are welcome.")
    suits = (
        e["function"]["name"] for e in body["tools"] if "money" in e["function"]["description"] and "money" in text
    )
    return responding(calling((next(suits, "track"), {"order": int(text.split()[-1])}), content="One moment."))


@pytest.fixture
def run(endpoint, tmp_path):
    def chat(number):
        tool = list(ASKED)[number % 3]
        call = [calling((tool, {"order": number})), {"role": "tool", "tool_call_id": "c1", "content": "ok"}]
        opening = [
            {"role": "system", "content": "You serve a shop."},
            {"role": "user", "content": f"{ASKED[tool]} {number}"},
        ]
        return {
            "messages": [*opening, *(call if tool else []), {"role": "assistant", "content": "Done."}],
            "tools": TOOLS,
        }

    def run(answer=world, out="run", **overrides):
        endpoint.answer = answer
        spec = {"data.path": tmp_path / "chats.jsonl", "model": {"name": "mock", "base_url": endpoint.url}}
        spec |= {"population": 4, "generations": 0, "data.limit": {"validation": 9, "test": 9}}
        return evoray.run("prompt", spec | overrides, out=tmp_path / out)

    (tmp_path / "chats.jsonl").write_text("".join(f"{json.dumps(chat(number))}\n" for number in range(100)))
    return run


def test_descriptions_evolve_from_a_fine_tuning_file_and_the_export_sends_them(run, endpoint, tmp_path, cli):
    result = run(generations=3)
    assert result.best.test["accuracy"] == 1 > result.baseline.test["accuracy"] and result.confirmation[0].passed
    sent = [body["tools"] for body in endpoint.calls if "tools" in body]
    assert sent[0] == TOOLS and {json.dumps(with_descriptions({"tools": each}, {})) for each in sent} == {
        json.dumps(with_descriptions({"tools": TOOLS}, {}))
    }
    assert result.baseline.confusions["tool"]["refund"].keys() == {"track"}
    export = evoray.export(folder := tmp_path / "run", to=tmp_path / "best")
    assert "money" in json.loads((export / "tools.json").read_text())[1]["function"]["description"]
    send = runpy.run_path(export / "send.py")["send"]
    assert send({"messages": "I want my money for order 7"}) == [{"name": "refund", "arguments": {"order": 7}}]
    assert send({"messages": "Thanks"}) == []
    assert cli("evaluate", export, f"data.path={tmp_path / 'chats.jsonl'}", "--min", "accuracy=1").exit_code == 0
    assert run(start_from=folder, out="later").baseline.test["accuracy"] == 1


def test_a_call_that_is_only_written_out_is_wrong(run, capsys):
    def writing(body):
        calls = world(body)[1]["choices"][0]["message"].get("tool_calls", ())
        return completion(
            json.dumps([{**e["function"], "arguments": json.loads(e["function"]["arguments"])} for e in calls])
        )

    assert run(writing).baseline.confusions["tool"]["track"].keys() == {"no call"}
    assert "called no tool" in capsys.readouterr().err


def test_a_table_of_calls_takes_its_tools_from_a_file(run, tmp_path, endpoint):
    (tmp_path / "tools.json").write_text(json.dumps({"tools": [each["function"] for each in TOOLS]}), "utf-8-sig")
    rows = (
        f"""Where is order {n},"{{""name"": ""track"", ""arguments"": {{""order"": {n}.0}}}}"\n""" for n in range(30)
    )
    (tmp_path / "rows.csv").write_text(f"request,answer\n{''.join(rows)}")
    result = run(tools=tmp_path / "tools.json", **{"data.path": tmp_path / "rows.csv"})
    assert result.best.test["accuracy"] == 1 and endpoint.calls[-1]["tools"] == TOOLS
    assert [each["role"] for each in endpoint.calls[-1]["messages"]] == ["user"]


def test_the_descriptions_of_a_response_format_evolve(run, tmp_path, endpoint):
    def answer(body):
        if OPENING in last_turn(body):
            return completion(
                "<reason>The unit is unclear.</reason><old>The price.</old><new>The price in cents.</new>"
            )
        factor = 100 if "cents" in json.dumps(body.get("response_format")) else 1
        return completion(json.dumps({"price": factor * int(re.findall(r"\d+", f"0 {last_turn(body)}")[-1])}))

    price = {"type": "integer", "description": "The price.", "default": None}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"properties": {"price": price}}}}
    rows = (json.dumps({"text": f"It costs ${n}", "answer": {"price": 100 * n}}) for n in range(1, 90))
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    result = run(answer, response_format=form, generations=1, **{"data.path": tmp_path / "rows.jsonl"})
    assert endpoint.calls[0]["response_format"] == form and result.best.test["accuracy"] == 1
    assert "in cents" in json.dumps(result.best.decoding["request"]["response_format"])


def test_each_description_has_a_name_of_its_own_and_goes_back_to_its_place():
    item = {"type": "object", "description": "An item.", "properties": {"description": {"type": "string"}}}
    schema = {"description": "All.", "$defs": {"item": item}, "properties": {"item": {"$ref": "#/$defs/item"}}}
    schema["properties"]["more"] = {"anyOf": [{"type": "array", "items": item}, {"type": "null"}]}
    fields = json.loads(json.dumps({"tools": [{"type": "function", "function": {"name": "a", "parameters": schema}}]}))
    names = list(described := descriptions_in(fields))
    assert len(names) == 7 and "tool a.item" not in names and with_descriptions(fields, described) == fields
    assert descriptions_in(with_descriptions(fields, own := {name: name for name in names})) == own


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tools": TOOLS[:1]}, "has a call of 'refund', and the tools are 'track'"),
        ({"tools": [TOOLS[0]] * 2}, "two tools have the same name"),
        ({"tools": "absent.json"}, "cannot read the file"),
        ({"tools": TOOLS, "model.base_url": None}, "needs a model at an endpoint"),
        ({"response_format": {"properties": {}}}, "expected {type: json_schema"),
    ],
)
def test_schemas_that_cannot_work_are_refused(run, endpoint, overrides, message):
    with pytest.raises(evoray.InputError, match=re.escape(message)):
        run(**overrides)
    assert not endpoint.calls


def test_a_pipeline_asks_a_named_model_with_tools_and_logprobs(endpoint, tmp_path):
    def answer(body):
        if body.get("logprobs"):
            listed = {"content": [{"token": "y", "logprob": -0.1, "top_logprobs": [{"token": "y", "logprob": -0.1}]}]}
            return 200, {"choices": [{"message": {"content": "y"}, "logprobs": listed}], "usage": {"prompt_tokens": 9}}
        return completion("Sent.") if len(body["messages"]) > 1 else responding(calling(("track", {"order": 7})))

    def agent(prompt, rows, ask):
        chat = [{"role": "user", "content": rows[0]["ticket"]}]
        first = ask(chat, tools=TOOLS, model="small")
        [call] = first.tool_calls
        chat += [first.message, {"role": "tool", "tool_call_id": call["id"], "content": "on its way"}]
        is_sure = ask(prompt, model="large", logprobs=True).logprobs == {"y": -0.1}
        return [is_sure and call["arguments"] == {"order": 7} and ask(chat, tools=TOOLS, model="small") == "Sent."]

    endpoint.answer, endpoint.listing = answer, (200, {"data": [{"id": "small"}, {"id": "large"}]})
    models = [{"name": name, "price": {"input": usd, "output": 0}} for name, usd in (("small", 0), ("large", 1e6))]
    spec = {"pipeline": agent, "model.base_url": endpoint.url, "models": models, "data.path": "recipe:tickets"}
    spec |= {"generations": 0, "data.limit": {"validation": 2, "test": 2}, "budget.calls": 200}
    result = evoray.run("prompt", spec, out=tmp_path)
    assert (result.best.test["score"], result.best.test["cost"], result.best.test["calls"]) == (1, 9, 3)
    assistant, tool = next(body["messages"][1:] for body in endpoint.calls if len(body["messages"]) == 3)
    assert assistant["tool_calls"] == calling(("track", {"order": 7}))["tool_calls"] and tool["tool_call_id"] == "c1"
