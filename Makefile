# Every target sets up .venv on first use. Pass options on with ARGS, as in: make train CONFIG=table1 ARGS="--seed 3"

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.dev-ready
ONNX_READY := .venv/.onnx-ready
PEER := .venv-benchmarl
PIP := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# One shell word, whatever it holds.
quote = '$(subst ','\'',$(1))'
option = $(if $(value $(2)),$(1) $(call quote,$(value $(2))))
policy = $(if $(value POLICY),$(call quote,$(value POLICY)))

.DEFAULT_GOAL := help
.PHONY: help train eval gif deploy export ablate tensorboard bench test lint

help: ## List the targets
	@awk -F':.*## ' '/^[a-z]+:/ {printf "make %-12s %s\n", $$1, $$2}' Makefile

train: $(READY) ## Train, evaluate and draw a policy [CONFIG=default|table1|floor|generalist|...|FILE]
	@$(BIN)/popt train $(call option,--config,CONFIG) $(call option,--task,TASK) $(ARGS)

eval: $(READY) ## Measure a policy [POLICY=runs/NAME, by default the latest] [TASK=...]
	@$(BIN)/popt eval $(policy) $(call option,--task,TASK) $(ARGS)

gif: $(READY) ## Draw an episode into rollout.gif [POLICY=generalist|latest|runs/NAME] [TASK=...]
	@$(BIN)/popt render $(or $(policy),generalist) $(call option,--task,TASK) $(ARGS)

deploy: $(READY) ## Pick a team for a payload and run it [MASS=kg] [SIZE=m] [POLICY=...]
	@$(BIN)/popt deploy $(policy) $(call option,--task,TASK) $(call option,--mass,MASS) $(call option,--size,SIZE) $(ARGS)

export: $(ONNX_READY) ## Write policy.onnx for a robot [POLICY=generalist|latest|runs/NAME]
	@$(BIN)/popt export $(or $(policy),generalist) $(ARGS)

ablate: $(READY) ## Reproduce the paper's experiments [STUDY=...] [RECIPE=table1] [TASK=floor]
	@$(BIN)/popt ablate $(call option,--study,STUDY) $(call option,--recipe,RECIPE) $(call option,--task,TASK) $(ARGS)

tensorboard: $(READY) ## Show the curves of everything under runs/
	@$(BIN)/tensorboard --logdir runs $(ARGS)

bench: $(DEV_READY) $(PEER)/.ready ## Time PoPT beside VMAS and BenchMARL
	@$(BIN)/popt bench --peer-python $(PEER)/bin/python $(ARGS)

test: $(DEV_READY) ## Run the tests, one process per core
	@OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(DEV_READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): setup.cfg constraints.txt
	@echo "Setting up .venv ..." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python $(PIP) --editable . >&2
	@touch $@

$(ONNX_READY): $(READY)
	@$(BIN)/python $(PIP) --editable '.[onnx]' >&2
	@touch $@

$(DEV_READY): $(READY)
	@$(BIN)/python $(PIP) --editable '.[dev,onnx,pettingzoo]' >&2
	@touch $@

# BenchMARL brings its own versions of torch's companions, so it lives apart.
$(PEER)/.ready: constraints.txt
	@echo "Setting up $(PEER) ..." >&2
	@$(PYTHON) -m venv $(PEER)
	@$(PEER)/bin/python $(PIP) torch benchmarl vmas >&2
	@touch $@
