"""Sends one comment to the model with an exported prompt. It does not import evoray.

Usage: python classify.py EXPORT_FOLDER COMMENT
"""

import json
import os
import sys
from pathlib import Path

from openai import OpenAI

folder, comment = sys.argv[1:]
prompt = json.loads(Path(folder, "prompt.json").read_text(encoding="utf-8"))

# Other braces in a prompt are ordinary text, so `replace` is safe where `format` is not.
placeholder = prompt["placeholders"]["comment"]
messages = [each | {"content": each["content"].replace(placeholder, comment)} for each in prompt["messages"]]

client = OpenAI(base_url=prompt["base_url"], api_key=os.environ.get("MODEL_API_KEY", "none"))
reply = client.chat.completions.create(messages=messages, **prompt["request"])
print(reply.choices[0].message.content)
