# The version that the tests run on. Any within the range in setup.cfg should work.
TORCH := torch==2.13.0

.PHONY: demo install test clean

demo: install
	.venv/bin/benchmark run --models all --dataset demo --seeds 2 --epochs 6

install: .venv/installed

test: .tools/installed
	.tools/bin/tox

clean:
	rm -rf .venv .tools .tox build dist *.egg-info .mypy_cache .ruff_cache .pytest_cache

.venv/installed: setup.cfg
	@sh tools/make-venv.sh .venv
	.venv/bin/python -m pip install --quiet $(TORCH) --editable .
	@touch $@

.tools/installed:
	@sh tools/make-venv.sh .tools
	.tools/bin/python -m pip install --quiet "tox>=4"
	@touch $@
