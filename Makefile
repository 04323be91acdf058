PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: install demo lint test test-long reference

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/evoray run demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m 'not long'

test-long: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m long

reference: $(READY)
	$(BIN)/python tools/reference.py > docs/reference.md
