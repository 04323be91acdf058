"""Asking language models: the gateway that owns limits, retries and the record of calls, its client, and servers."""
