PYTHON ?= python3
VENV ?= .venv
REFERENCE ?= .venv-reference
LIBRARIES ?= .venv-libraries
CENSUS ?= .venv-census
BIN = $(VENV)/bin

.PHONY: demo test test-simulated test-accelerators replay-cuda replay-tpu test-libraries test-foreign census test-census record-census lint reference record-libraries bench

demo: $(VENV)/ready
	$(BIN)/python -m tshim examples/gpt.py

test: $(VENV)/ready
	$(BIN)/python -m pytest -n 2 $(TESTS)

test-simulated: $(VENV)/ready
	TSHIM_SIMULATE=cuda $(BIN)/python -m pytest -n 2 tests/accelerator tests/fusion

# The conformance slice on a simulated GPU and TPU, side by side, with each program lowered for the real platform too.
# Then changing shapes on the simulated GPU.
REPLAY ?= --slice --modes eager,grad,errors

test-accelerators: $(VENV)/ready
	$(MAKE) --jobs 2 --output-sync replay-cuda replay-tpu
	TSHIM_SIMULATE=cuda $(BIN)/python -m pytest -n 2 tests/shapes

replay-cuda replay-tpu: replay-%: $(VENV)/ready
	TSHIM_SIMULATE=$* $(BIN)/python -m conformance --device $* --lower $(REPLAY)

# A few models and library scenarios, with no PyTorch. `MODELS= SCENARIOS=` runs them all. This downloads models.
MODELS ?= --slice
SCENARIOS ?= transformers_ or peft_lora or accelerate_ or lightning_validates or torchmetrics_class or einops \
	or safetensors or tensorboard or fill-mask or foreach_optimizer-sgdw or timm_averages or torchvision_transforms or save_image \
	or torchvision_io or torchvision_rcnn-mask \
	or diffusers_schedulers or cross_encoder or geometric_layers or pyro_inference or kornia_aug or tensordict_ or torchao_

test-libraries: $(LIBRARIES)/ready
	$(LIBRARIES)/bin/python -m conformance.models $(MODELS)
	$(LIBRARIES)/bin/python -m pytest tests/libraries/test_third_party.py -k '$(SCENARIOS)'
	$(LIBRARIES)/bin/python -m pytest tests/libraries/test_main_jobs.py -k 'captum or e3nn or ignite or opacus'
	$(LIBRARIES)/bin/python -m pytest tests/distributed/test_libraries.py tests/libraries/test_tensorboard.py
	$(LIBRARIES)/bin/python -m pytest tests/onnx_export

# PyTorch saves 30 models as TorchScript and as .pt2, and tshim must give its results from those files.
test-foreign: $(VENV)/ready $(REFERENCE)/libraries
	$(REFERENCE)/bin/python -m conformance.foreign save $(FOREIGN)
	$(BIN)/python -m conformance.foreign check $(FOREIGN)

# Imports the packages of tools/census.txt, and ranks what they use and tshim lacks. `PACKAGES='monai captum'` does a few.
census: $(CENSUS)/ready $(REFERENCE)/ready
	$(CENSUS)/bin/python tools/census.py --torch $(REFERENCE)/bin/python $(PACKAGES)

# A small program for each of many census packages, against PyTorch's numbers. `JOBS='monai or captum'` runs a few.
test-census: $(CENSUS)/ready
	$(CENSUS)/bin/uv pip install --quiet --python $(CENSUS) pytest
	$(CENSUS)/bin/python -m pytest tests/libraries/test_main_jobs.py -k '$(JOBS)'

record-census: $(CENSUS)/reference/ready
	$(CENSUS)/reference/bin/python tools/record_scenarios.py tests.libraries.main_jobs

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real PyTorch, in an environment of its own: for recording conformance data, and as the benchmarks' baseline.
reference: $(REFERENCE)/ready

record-libraries: $(REFERENCE)/libraries
	$(REFERENCE)/bin/python -m conformance.models record
	$(REFERENCE)/bin/python tools/record_scenarios.py \
		$(addprefix tests.libraries.,third_party tensorboard_events hugging_face vision training_tools ecosystem)

# This downloads models, and rewrites the tables and the chart of docs/performance.md.
bench: $(LIBRARIES)/ready $(REFERENCE)/libraries
	$(LIBRARIES)/bin/python benchmarks/compare.py --torch $(REFERENCE)/bin/python --write docs/performance.md $(BENCH)

$(REFERENCE)/libraries: $(REFERENCE)/ready tests/libraries/requirements.txt
	$(REFERENCE)/bin/python -m pip install --quiet --requirement tests/libraries/requirements.txt
	touch $@

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@

$(LIBRARIES)/ready: pyproject.toml tests/libraries/requirements.txt
	$(PYTHON) -m venv $(LIBRARIES)
	$(LIBRARIES)/bin/python -m pip install --quiet --no-compile --editable '.[test]'
	$(LIBRARIES)/bin/tshim link
	$(LIBRARIES)/bin/python -m pip install --quiet --no-compile --requirement tests/libraries/requirements.txt
	touch $@

# uv, unlike pip, can leave out the PyTorch and Triton that packages ask for.
$(CENSUS)/ready: pyproject.toml tools/census.txt
	$(PYTHON) -m venv $(CENSUS)
	$(CENSUS)/bin/python -m pip install --quiet uv
	printf 'torch\ntriton\n' > $(CENSUS)/excluded.txt
	$(CENSUS)/bin/uv pip install --quiet --python $(CENSUS) --excludes $(CENSUS)/excluded.txt \
		--editable . --requirements tools/census.txt
	$(CENSUS)/bin/tshim link
	touch $@

# PyTorch, in front of the census's packages.
SITE = -c 'import site; print(site.getsitepackages()[0])'
$(CENSUS)/reference/ready: $(CENSUS)/ready
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet torch==2.13.0 expecttest
	$(CENSUS)/bin/python $(SITE) > "$$($(@D)/bin/python $(SITE))/census.pth"
	touch $@

$(REFERENCE)/ready:
	$(PYTHON) -m venv $(REFERENCE)
	$(REFERENCE)/bin/python -m pip install --quiet torch==2.13.0 absl-py expecttest hypothesis numpy pyyaml scipy
	touch $@
