# The Python in .python-version is the newest that Ray supports. All else also runs on NEWEST_PYTHON.
NEWEST_PYTHON ?= python3.15
PYTHON ?= $(or $(call locate,python$(shell cat .python-version)),$(call locate,$(NEWEST_PYTHON)),python3)
# pyenv offers only the version in .python-version inside this directory, and only its default one outside.
WHERE := -c 'import sys; print(sys.executable)' 2>/dev/null
locate = $(shell $(1) $(WHERE) || (cd / && $(1) $(WHERE)))

VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint check-wheel animation head foreground scorer ranges dtst slot-models scenes sam
.PHONY: bench-quality bench-field bench-prompts bench-review bench-scenes bench-speed bench-gpu bench-ablation bench-claims bench-surgical

demo: $(VENV)/.installed
	$(BIN)/vslot segment assets/demo.mp4 -o build/demo --overwrite

# One torch thread per worker. A file's tests stay on one worker, because they share fixtures and features.
TEST_WORKERS ?= 2
test: $(VENV)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n $(TEST_WORKERS) --dist loadfile

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check-wheel: $(VENV)/.installed
	.ci/check-wheel $(abspath $(BIN))/python $(NEWEST_PYTHON)

# Regenerates the README's animation.
animation: $(VENV)/.installed
	$(BIN)/python -m assets.animate

# DATA is in DAVIS layout, or has a directory per clip with video.mp4 and masks/.
# ARGS are settings, such as preset=fast.
bench-quality: $(VENV)/.installed
	$(BIN)/python -m benchmarks.quality "$(DATA)" $(ARGS)

# DATA holds a directory for each clip, with video.mp4, points.csv and clip.json.
# ARGS may add more such data with --scenes DIRECTORY, and variants of clips with --perturb A,B.
bench-field: $(VENV)/.installed
	$(BIN)/python -m benchmarks.field "$(DATA)" $(ARGS)

# Tracks the objects of DATA from one mask, point or box each.
bench-prompts: $(VENV)/.installed
	$(BIN)/python -m benchmarks.prompts "$(DATA)" $(ARGS)

# Times the review page on a synthetic hour. Needs ffmpeg and Chromium.
bench-review: $(VENV)/.installed
	$(BIN)/python -m benchmarks.review_page

bench-ablation: $(VENV)/.installed
	$(BIN)/python -m benchmarks.ablation "$(DATA)" $(ARGS)

# PAPER is 1 or 2.
bench-claims: $(VENV)/.installed
	$(BIN)/python -m benchmarks.claims $(PAPER) "$(DATA)" $(ARGS)

bench-surgical: build/surgical-clips
	$(BIN)/python -m benchmarks.claims 2 $< source_fps=1 $(ARGS)

build/surgical-clips: | $(VENV)/.scenes
	$(BIN)/python -m tools.scenes.clips $@ --seed 1000 --count 6 --frames 11 --environment tissue

SEED ?= 100
bench-scenes: build/scenes-$(SEED)
	$(BIN)/python -m benchmarks.quality $< $(ARGS)

build/scenes-%: | $(VENV)/.scenes
	$(BIN)/python -m tools.scenes $@ --seed $* --count 3

# ARGS may select cases with --cases A,B, and time another commit too with --compare COMMIT.
bench-speed: $(VENV)/.installed
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(ARGS)

# Compares a GPU with the CPU, and times it. It needs no data.
bench-gpu: $(VENV)/.installed
	$(BIN)/python -m benchmarks.gpu $(ARGS)

# Trains vslot/backbone/head.safetensors again.
head: $(VENV)/.scenes
	$(BIN)/python -m tools.train_head build/stills

# Trains vslot/detection/foreground/network.safetensors again.
foreground: $(VENV)/.installed
	$(BIN)/python -m tools.foreground.train_network build/foreground-scenes.bin $(ARGS)

# Trains vslot/tracking/scorer.safetensors again. Run it after `foreground` or `head`.
scorer: $(VENV)/.installed
	$(BIN)/python -m tools.foreground.train_scorer $(ARGS)

# Measures vslot/backbone/ranges.safetensors again.
ranges: $(VENV)/.scenes
	$(BIN)/python -m tools.calibrate

# Trains vslot/slots/dtst.safetensors again.
dtst: build/dtst-scenes
	$(BIN)/python -m tools.train_dtst $</JPEGImages

build/dtst-scenes: | $(VENV)/.scenes
	$(BIN)/python -m tools.scenes $@ --seed 1 --count 2

# Trains the models of --preset paper in vslot/slots/models again.
SLOT_TRAINING := build/slot-clips --size 448 --source-fps 4 --key-rate 0 --overwrite
slot-models: build/slot-clips
	$(BIN)/vslot train $(SLOT_TRAINING) -o build/models/correspondence --length 2 --batch 6 --steps 600
	$(BIN)/vslot train $(SLOT_TRAINING) -o build/models/dtst --recipe dtst --length 4 --steps 200
	for recipe in correspondence dtst; do cp build/models/$$recipe/model.* vslot/slots/models/$$recipe; done

build/slot-clips: | $(VENV)/.scenes
	$(BIN)/python -m tools.scenes.clips $@ --count 96

scenes: $(VENV)/.scenes

# For --propagator sam2, and for its test on the real network.
sam: $(VENV)/.installed
	$(BIN)/pip install -q -e ".[sam]"

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e ".[fonts]" --group test --group lint
	touch $@

# Apart from the rest, because pybullet has no wheel for some Pythons and then needs a compiler.
$(VENV)/.scenes: $(VENV)/.installed
	$(BIN)/pip install -q --group scenes
	touch $@
