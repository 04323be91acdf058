"""A program that takes vLLM's command line, for the faults of a managed server."""

import sys
from pathlib import Path

PROGRAM = """#!{python}
import json, os, subprocess, sys, time, zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

engine, calls = subprocess.Popen(["sleep", "600"]), []
start = dict(pid=os.getpid(), engine=engine.pid, key=os.environ["VLLM_API_KEY"], gpus=os.getenv("CUDA_VISIBLE_DEVICES"))
print(json.dumps(start), file=open("{folder}/starts", "a"), flush=True)

def perhaps_die():
    if len(calls) >= {lives}:
        print("The engine is out of luck.", flush=True)
        os._exit(1)

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(dict(data=[dict(id=sys.argv[2])]))

    def do_POST(self):
        assert self.headers["Authorization"] == "Bearer " + start["key"]
        calls.append(body := self.rfile.read(int(self.headers["Content-Length"])))
        perhaps_die()
        time.sleep({delay})
        mark, operator = zlib.crc32(body), len(json.loads(body)["messages"]) > 1 or b"<reason>" in body
        text = "Route it, way %d." % (mark % 1000) if operator else ["account", "billing"][mark % 2]
        choice = dict(message=dict(content=text))
        if words := json.loads(body).get("structured_outputs", dict()).get("choice"):
            listed = [dict(token=word, logprob=-zlib.crc32(word.encode(), mark) / 2**30) for word in words]
            choice["logprobs"] = dict(content=[listed[0] | dict(top_logprobs=listed)])
        self.reply(dict(choices=[choice]))

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

perhaps_die()
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer((sys.argv[-3], int(sys.argv[-1])), Handler).serve_forever()
"""


def fake_vllm(folder, lives=10**9, delay=0):
    """It has a child, as vLLM has its engine, and dies at its call number `lives`. Each start is a line of `starts`."""
    path = Path(folder, "vllm")
    path.write_text(PROGRAM.format(python=sys.executable, folder=folder, lives=lives, delay=delay))
    path.chmod(0o755)
    return str(path)
