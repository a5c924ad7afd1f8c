PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test test-live lint openrouter-savings bench agents soak clean

run: $(VENV)/.base
	$(BIN)/runic serve $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest $(ARGS)

test-live: $(VENV)/.test
	$(BIN)/python -m benchmarks.live $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openrouter-savings: $(VENV)/.base
	$(BIN)/openrouter-savings $(ARGS)

bench: $(VENV)/.test $(VENV)/.indexers $(VENV)/.tensorzero
	$(BIN)/python -m benchmarks.throughput $(ARGS)

agents: $(VENV)/.test
	$(BIN)/python -m benchmarks.agents $(ARGS)

soak: $(VENV)/.test
	SOAK=1 $(BIN)/python -m pytest tests/faults --timeout 3600 $(ARGS)

clean:
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache .hypothesis .import_linter_cache

$(VENV)/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Runic needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	@touch $@

$(VENV)/.test: $(VENV)/.base
	$(INSTALL) -e '.[test]'
	@touch $@

$(VENV)/.lint: $(VENV)/.test
	$(INSTALL) -e '.[lint]'
	@touch $@

# The benchmark's peers get environments of their own, since they hold other libraries back.
$(VENV)/.indexers $(VENV)/.tensorzero: $(VENV)/.%: benchmarks/throughput/%.txt | $(VENV)/.base
	$(PYTHON) -m venv $(VENV)/$*
	$(VENV)/$*/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
