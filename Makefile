PYTHON ?= $(shell python3.15 -c "" 2> /dev/null && echo python3.15 || echo python3)
BIN := .venv/bin
INSTALLED := .venv/.installed
CHECK_VERSION := import sys; sys.exit(sys.version_info < (3, 15))

.PHONY: install reproduce reproduce-real stream stream-real ablation reproduce-linking data test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml uv.lock
	@$(PYTHON) -c '$(CHECK_VERSION)' || { \
		echo "kbfeedback needs Python 3.15 or later, but PYTHON=$(PYTHON) is $$($(PYTHON) -V 2>&1)." >&2; \
		echo "Install it, or run: make install PYTHON=/path/to/python3.15" >&2; \
		exit 1; }
	@# A .venv of an older Python is replaced.
	$(BIN)/python -c '$(CHECK_VERSION)' 2> /dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip --version > /dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet 'uv>=0.14,<0.15'
	$(BIN)/uv sync --quiet --python $(BIN)/python --locked --all-extras --inexact --compile-bytecode
	touch $@

# The paper's grid, on Rexa if `make data` has fetched it, else on rexa-synthetic.
reproduce: install
	$(BIN)/kbfeedback simulate
	$(BIN)/kbfeedback report > /dev/null

# The same grid on the three real benchmarks.
reproduce-real: install
	set -e; for data in pubmed han-dblp arnetminer; do \
		$(BIN)/kbfeedback fetch $$data; \
		$(BIN)/kbfeedback simulate --data $$data; \
		$(BIN)/kbfeedback report --data $$data > /dev/null; \
	done

# Feedback while papers arrive, on the default data and on three real sets.
stream: install
	$(BIN)/kbfeedback stream

stream-real: install
	set -e; for data in pubmed arnetminer vis; do \
		$(BIN)/kbfeedback fetch $$data; \
		$(BIN)/kbfeedback stream --data $$data --config configs/test-half.yaml; \
	done

# The paper as printed, the default, and the default with each deviation switched.
ablation: install
	$(BIN)/kbfeedback fetch pubmed
	$(BIN)/kbfeedback sweep --config configs/ablation.yaml --data pubmed --data rexa-synthetic

# Tables 1 to 3 of Wick et al.
reproduce-linking: install
	$(BIN)/kbfeedback fetch ottqa
	$(BIN)/kbfeedback fetch coarsewsd
	$(BIN)/kbfeedback link-experiments

data: install
	$(BIN)/kbfeedback fetch rexa

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache
