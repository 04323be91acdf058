"""Classifies one comment with an exported model. It does not import evoray.

Usage: python classify.py EXPORT_FOLDER COMMENT
"""

import sys

from transformers import pipeline

folder, comment = sys.argv[1:]
[prediction] = pipeline("text-classification", folder)(comment, truncation=True)
print(prediction["label"])
