PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROGRAMS := $(CURDIR)/build/programs
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test programs lint check-install schemas install lock check-pins trainer models classifier

run: install  ## Set up, then start the demo. Flags go in ARGS.
	@$(BIN)/streamsr models pull || echo "Going on without what could not be downloaded."
	$(BIN)/streamsr demo $(ARGS)

# Four processes suit two cores, as many tests mostly wait. The long ones start first.
test: install $(VENV)/.dev  ## Set up, then run the tests. pytest's arguments go in ARGS.
	PATH="$$PATH:$(PROGRAMS)/bin:$(PROGRAMS)/sbin" $(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

programs:  ## Install the programs without which some tests skip. This needs Debian and micromamba.
	.ci/programs

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy streamsr
	$(BIN)/lint-imports --no-cache

check-install: install $(VENV)/.dev  ## Install the wheel elsewhere, and run it. ARGS may be sdist or git.
	$(BIN)/python -m tools.check_install $(ARGS)

schemas: $(VENV)/.run  ## Write the JSON Schemas again.
	$(BIN)/python -m streamsr.config.schema

# With PYTHONDONTWRITEBYTECODE set, each of the tests' many processes would otherwise compile all the modules again.
install: $(VENV)/.run
	@echo "Compiling the kernels (slow only the first time)..."
	@$(BIN)/python -m compileall -q streamsr tools
	@$(BIN)/python -m streamsr.worker.compiling

$(VENV)/.run: pyproject.toml requirements/run.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -r requirements/run.txt
	$(PIP) --no-deps --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.run requirements/dev.txt requirements/test-model.txt
	$(PIP) -r requirements/dev.txt
	$(PIP) --no-deps -r requirements/test-model.txt
	@touch $@

WORK ?= build/training
DATA ?= build/data
TRAIN := $(BIN)/python -m tools.training
PPOCR := $(VENV)/lib/*/site-packages/rapidocr/models/PP-OCRv6_rec_small.onnx

trainer: install $(VENV)/.dev
	$(PIP) --editable '.[train]'
	mkdir -p $(WORK)

NETS ?= detector-legible reader-legible
MINUTES ?= 60

models: trainer  ## Train the NETS further, on simulation and the pictures in DATA. See docs/models.md.
	$(TRAIN).make_examples $(WORK) --data $(DATA)
	for net in $(NETS); do \
		$(TRAIN).train_$${net%%-*} $(WORK)/$$net.onnx --minutes $(MINUTES) && \
		$(TRAIN).evaluate $(WORK) streamsr/models/$$net.onnx $(WORK)/$$net.onnx && \
		cp $(WORK)/$$net.onnx streamsr/models/ || exit 1; \
	done
	$(TRAIN).calibrate $(PPOCR) $(DATA)
	$(BIN)/python -m tools.accuracy.baseline $(PPOCR)

classifier: trainer  ## Train and compare the classifiers for --detector mser.
	$(TRAIN).train_classifier $(WORK)
	cp $(WORK)/classifier.onnx streamsr/models/
	cp $(WORK)/classifiers.json tools/training/

COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock"

lock:  ## Pin the dependencies again. This needs uv.
	$(COMPILE) --output-file requirements/run.txt
	$(COMPILE) --extra dev --extra cluster --constraint requirements/run.txt --output-file requirements/dev.txt

# These are the Pythons and platforms that the README names.
PYTHONS := 3.11 3.12 3.13 3.14
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin
MACOS := 15.0

check-pins:  ## Check that every pin has a wheel for each of those. This needs uv.
	@for python in $(PYTHONS); do for platform in $(PLATFORMS); do \
		echo "Python $$python on $$platform"; \
		MACOSX_DEPLOYMENT_TARGET=$(MACOS) uv pip compile pyproject.toml requirements/run.txt requirements/dev.txt --quiet \
			--only-binary :all: --python-version $$python --python-platform $$platform >/dev/null || exit 1; \
	done; done
