"""The share of call slots that are busy over a whole search of `prompt`, at a simulated endpoint.

    python benchmarks/prompt/calls.py DATA/isear [KEY=NUMBER ...]

The endpoint is another process, and takes 200 ms a call. The settings are the defaults, but for those that are given.
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import socket
import time
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import evoray
from evoray.operators.text.brief import OPENING
from evoray.spec.language_model import Model

LATENCY, IN_FLIGHT = 0.2, Model.model_fields["concurrency"].default
WORDS = "read judge weigh sort the text its feeling mood with care closely and name one label".split()  # noqa: SIM905


def answer(body: dict, truth: dict[str, str]) -> str:
    """The operator writes random words. A prompt has a random skill, and a row a random difficulty."""
    prompt = body["messages"][-1]["content"]
    if OPENING in prompt:
        return " ".join(WORDS[(body["seed"] >> shift) % len(WORDS)] for shift in range(0, 28, 3)).capitalize() + "."
    text = re.findall(r"(?m)^Text: (.*)", prompt)[-1]
    skill, difficulty, luck = (zlib.crc32(each.encode()) / 2**32 for each in (prompt.replace(text, ""), text, prompt))
    return truth[text] if 0.7 * difficulty + 0.3 * luck < 0.3 + 0.4 * skill else "none"


def serve(listener: socket.socket, truth: dict[str, str]) -> None:
    """A GET tells the number of calls, and the seconds from the first one's arrival to the last one's answer."""
    times: list[float] = []

    async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            head = await reader.readuntil(b"\r\n\r\n")
            reply = {"data": [{"id": "simulated"}], "calls": len(times) // 2, "seconds": times and times[-1] - times[0]}
            if line.startswith(b"POST"):
                times.append(due := time.monotonic())
                body = json.loads(await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0])))
                reply = {"choices": [{"message": {"content": answer(body, truth)}, "finish_reason": "stop"}]}
                await asyncio.sleep(due + LATENCY - time.monotonic())
                times.append(time.monotonic())
            text = json.dumps(reply)
            headers = f"Content-Type: application/json\r\nContent-Length: {len(text)}"
            writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{text}".encode())

    async def forever() -> None:
        await (await asyncio.start_server(connection, sock=listener)).serve_forever()

    asyncio.run(forever())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*", help="such as seed=1 or budget.calls=4000")
    arguments = parser.parse_args()
    rows = [json.loads(line) for path in arguments.data.glob("*.jsonl") for line in path.read_text().splitlines()]
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(listener, {r["text"]: r["label"] for r in rows}), daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    model = {"name": "simulated", "base_url": url}
    settings = {key: int(value) for key, value in (each.split("=") for each in arguments.settings)}
    with TemporaryDirectory() as folder:
        began = time.process_time()
        evoray.run("prompt", settings | {"model": model, "data.path": arguments.data}, out=folder)
    calls, seconds = map(json.load(urlopen(url)).get, ("calls", "seconds"))
    print(f"{calls:,} calls in {seconds:.1f} s: {calls * LATENCY / IN_FLIGHT / seconds:.1%} of the slots were busy.")
    print(f"The driver took {1000 * (time.process_time() - began) / calls:.1f} ms of CPU a call.")
