PYTHON ?= python3
BIN := .venv/bin

# Container images often set this. Every command would then compile torch's sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint pytest benchmark

setup: .venv/.installed

# PyPI's Linux torch is a CUDA build of several GB, so the CPU build is tried first.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt --no-compile --no-deps --retries 0 --timeout 10 torch \
		--index-url https://download.pytorch.org/whl/cpu \
		|| echo "No CPU-only torch found; installing the default build."
	$(BIN)/pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q --python .venv -c constraints.txt -e '.[dev]'
	touch $@

demo: setup
	$(BIN)/python -m training.demo

test: lint pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Three workers fill two cores, as real-time tests mostly wait. A library's threads would only queue.
pytest: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist worksteal

benchmark: setup
	$(BIN)/pytest --benchmark-only
