# Every target sets up .venv on first use. Pass options on with ARGS, as in: make train CONFIG=table1 ARGS="--seed 3"
# PYTHON=... picks the interpreter for that, and TORCH_BUILD=cpu, or another of PyTorch's builds, picks torch.

# onnxruntime has no build for a later Python yet.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.dev-ready
ONNX_READY := .venv/.onnx-ready
PEER := .venv-benchmarl
PEER_PACKAGES := benchmarl==1.5.2 torchrl==0.11.1 tensordict==0.11.0 torchvision==0.29.2 hydra-core==1.3.8 \
	omegaconf==2.3.1 antlr4-python3-runtime==4.9.3 importlib-metadata==10.2.0 lazy-importer==0.1.0 zipp==4.1.2
ROS := .venv-ros
BASELINE := build/baseline
BASELINE_COMMIT := 6313297
PIP := -m pip install --disable-pip-version-check --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

# One shell word, whatever it holds.
quote = '$(subst ','\'',$(1))'
option = $(if $(value $(2)),$(1) $(call quote,$(value $(2))))
policy = $(if $(value POLICY),$(call quote,$(value POLICY)))

IS_RECENT := import sys; assert sys.version_info >= (3, 14)
PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))
IS_VENV := $(IS_RECENT) and sys.prefix != sys.base_prefix
if_broken = $(shell $(1)/bin/python -c '$(IS_VENV); import pip' >/dev/null 2>&1 || echo always)

# Makes or mends the environment $(1), and installs $(2). Only one whose Python is of no use is emptied.
define set_up
@rm -f $@
@$(1)/bin/python -c '$(IS_VENV)' 2>/dev/null || { \
	$(PYTHON) -c '$(IS_RECENT)' 2>/dev/null || { \
		echo "PoPT needs Python 3.14 or later, and" $(call quote,$(PYTHON)) \
			"is $$($(PYTHON) --version 2>/dev/null || echo missing). Name another, as in: make PYTHON=python3.14 ..." >&2; \
		exit 2; }; \
	$(PYTHON) -m venv --clear $(1) >&2; }
@echo "Setting up $(1) ..." >&2
@$(1)/bin/python -c 'import pip' 2>/dev/null || $(1)/bin/python -m ensurepip >&2
@if [ -n $(call quote,$(TORCH_BUILD)) ]; then \
	$(1)/bin/python $(PIP) --no-deps --index-url $(call quote,https://download.pytorch.org/whl/$(TORCH_BUILD)) torch; \
elif [ "$$(uname)" = Linux ]; then \
	echo "On Linux, torch brings about 5 GB of CUDA packages. For the small CPU build, stop and add TORCH_BUILD=cpu."; \
fi >&2
@$(1)/bin/python $(PIP) $(2) >&2
@touch $@
endef

.DEFAULT_GOAL := help
.PHONY: help train eval gif deploy export ablate tensorboard bench test test-all lint always

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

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

bench: $(DEV_READY) $(PEER)/.ready ## Time PoPT beside VMAS, BenchMARL and, in a git clone, its release 0.2.0
	@mkdir -p $(BASELINE); git archive $(BASELINE_COMMIT) envsim 2>/dev/null | tar -x -C $(BASELINE) 2>/dev/null || true
	@$(BIN)/popt bench --peer-python $(PEER)/bin/python $(if $(DEVICE),$(call option,--device,DEVICE),$$(test -d $(BASELINE)/envsim && echo --baseline $(BASELINE))) $(ARGS)

test: $(DEV_READY) ## Run the quick tests, one process per core
	@$(PYTEST) -m "not slow" $(ARGS)

test-all: $(DEV_READY) $(PEER)/.ready $(if $(filter Linux,$(shell uname)),$(ROS)/.ready) ## Run the slow tests too
	@$(PYTEST) $(ARGS)

lint: $(DEV_READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): setup.cfg constraints.txt $(call if_broken,.venv)
	$(call set_up,.venv,--editable .)

$(ONNX_READY): $(READY)
	@$(BIN)/python $(PIP) --editable '.[onnx]' >&2
	@touch $@

$(DEV_READY): $(READY)
	@$(BIN)/python $(PIP) --editable '.[dev,mujoco,onnx,pettingzoo,sb3,torchrl,video]' >&2
	@touch $@

# BenchMARL needs an older TorchRL, so it lives apart, and borrows the rest from .venv. It also asks for a PyAV that
# has no build for this Python, and that it uses only for videos.
$(PEER)/.ready: $(DEV_READY) $(call if_broken,$(PEER))
	@$(BIN)/python -m venv --clear $(PEER)
	@{ $(BIN)/python -c '$(PACKAGES)'; pwd; } > "$$($(PEER)/bin/python -c '$(PACKAGES)')/borrowed.pth"
	@$(PEER)/bin/python -m pip install --disable-pip-version-check --no-deps $(PEER_PACKAGES) >&2
	@touch $@

# For the test of the ROS node alone. It has no torch, as a robot has none.
$(ROS)/.ready: constraints.txt $(call if_broken,$(ROS))
	@$(PYTHON) -m venv --clear $(ROS)
	@$(ROS)/bin/python $(PIP) numpy scipy pillow pyyaml pydantic onnxruntime \
		$(addprefix ros-jazzy-,rclpy rmw-fastrtps-cpp sensor-msgs nav-msgs) >&2
	@touch $@
