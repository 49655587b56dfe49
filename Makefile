# `make demo`, `make up` and `make test` each set up all that they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin
TOOLS := .venv/tools
# Releases with known bugs, and the releases that fixed them.
LIGER := 0.3.0 0.3.1 0.5.3 0.5.5
FLA := 0.5.1 0.5.2
NEWEST_TRITON := 3.9.0
RELEASES := $(LIGER:%=.venv/releases/liger-kernel-%) $(FLA:%=.venv/releases/fla-core-%) .venv/releases/triton-$(NEWEST_TRITON)
SURVEYED := .venv/releases/liger-kernel-0.8.7 .venv/releases/fla-core-0.6.2
EINOPS := einops==0.8.2
MODEL := .venv/models/smollm2-135m-instruct.gguf
COCKPIT := services/cockpit
NODE_MODULES := $(COCKPIT)/node_modules/.package-lock.json
NPM := PATH="$(CURDIR)/$(BIN):$(CURDIR)/$(TOOLS)/bin:$$PATH" npm --prefix $(COCKPIT)
DEMO := aegis-out/demo
# Where `make up` keeps its data, secrets and logs. `make clean` leaves it, since it holds a signing key.
STACK := .stack

.PHONY: demo up test survey lint lint-python lint-cockpit cockpit proto tools clean

demo: .venv/.runtime
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	cp kernels/examples/scale_shift.py $(DEMO)/
	$(BIN)/aegis heal $(DEMO)/scale_shift.py --apply --out $(DEMO)
	$(BIN)/aegis key > $(DEMO)/key.pem
	$(BIN)/aegis verify $(DEMO)/*/attestation.json --key $(DEMO)/key.pem $(DEMO)/scale_shift.py $(DEMO)/*/fix.patch

up: .venv/.runtime $(TOOLS)/.servers
	cd deploy && exec ../$(BIN)/python -m local $(abspath $(STACK)) $(UP_FLAGS)

# The linters keep one core busy while the rest is fetched. Thousands of workers import the source, and none may cache it.
test: .venv/.dev
	$(BIN)/python -m compileall -q libs services kernels/aegis_kernels deploy/local
	$(MAKE) --jobs 3 --output-sync --no-print-directory lint tools .venv/.bubblewrap $(MODEL) $(RELEASES)
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH:$(CURDIR)/$(BIN)" $(BIN)/pytest -n auto --maxprocesses 4 $(PYTEST_FLAGS)

survey: $(SURVEYED)
	PYTHONPATH="$(abspath $(word 1,$^)):$(abspath $(word 2,$^))" $(BIN)/python benchmarks/survey.py $(SURVEY_FLAGS)

lint: lint-python lint-cockpit

lint-python: .venv/.dev $(TOOLS)/.checkers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=deploy $(BIN)/mypy --package local
	$(BIN)/lint-imports
	$(TOOLS)/bin/buf lint proto
	$(BIN)/aegis lessons ratchet services/aegis_knowledge/starter

lint-cockpit: .venv/.dev $(NODE_MODULES)
	$(NPM) run --silent lint
	$(NPM) run --silent test
	$(NPM) run --silent build -- --logLevel warn --outDir $(CURDIR)/.venv/bundle
	diff --recursive --brief .venv/bundle services/aegis_gateway/static || { echo 'Run `make cockpit`.'; exit 1; }

# The bundle is committed, so that installing Aegis needs no Node.
cockpit: $(NODE_MODULES)
	$(NPM) run --silent build

proto: .venv/.dev $(TOOLS)/.checkers
	PATH="$(CURDIR)/$(BIN):$(CURDIR)/$(TOOLS)/bin:$$PATH" scripts/generate-stubs.sh

tools: $(TOOLS)/.servers $(TOOLS)/.checkers $(TOOLS)/.counterparts $(TOOLS)/.ssh $(TOOLS)/.browser

clean:
	rm -rf .venv aegis-out $(COCKPIT)/node_modules

# The pinned pair resolves where pip is offered torch's CPU build. Elsewhere torch chooses its own Triton.
.venv/.runtime: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0 triton==3.6.0 || $(BIN)/pip install -q torch==2.13.0 triton
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv/releases/liger-kernel-%: | .venv/.runtime
	rm -rf $@.partial
	$(BIN)/pip install -q --no-deps --target $@.partial liger-kernel==$*
	mv $@.partial $@

.venv/releases/triton-%: | .venv/.runtime
	rm -rf $@.partial
	$(BIN)/pip install -q --no-deps --target $@.partial triton==$*
	mv $@.partial $@

.venv/releases/fla-core-%: | .venv/.runtime
	rm -rf $@.partial
	$(BIN)/pip install -q --no-deps --target $@.partial fla-core==$* $(EINOPS)
	mv $@.partial $@

$(MODEL): scripts/fetch-test-model.py | .venv/.dev
	$(BIN)/python $< $@

# Aegis runs without bubblewrap, but the tests cover both ways of isolating.
.venv/.bubblewrap: | .venv/.runtime
	command -v bwrap || scripts/fetch-bubblewrap.sh $(BIN)
	touch $@

$(TOOLS)/.servers: scripts/fetch-nats.sh scripts/fetch-conda.sh | .venv/.runtime
	mkdir -p $(TOOLS)/bin
	scripts/fetch-nats.sh $(TOOLS)/bin
	scripts/fetch-conda.sh $(TOOLS) servers postgresql=18:postgres,initdb,psql,pg_isready
	touch $@

$(TOOLS)/.checkers: scripts/fetch-conda.sh | .venv/.runtime
	mkdir -p $(TOOLS)/bin
	scripts/fetch-conda.sh $(TOOLS) checkers buf:buf grpcurl:grpcurl docker-compose:docker-compose \
		kustomize:kustomize kubernetes-server:kube-apiserver,kube-scheduler,kube-controller-manager etcd:etcd
	touch $@

$(TOOLS)/.counterparts: scripts/fetch-conda.sh | .venv/.runtime
	mkdir -p $(TOOLS)/bin
	scripts/fetch-conda.sh $(TOOLS) counterparts cosign:cosign gitea:gitea 'llama.cpp=*=cpu*:llama-server'
	touch $@

$(TOOLS)/.ssh: scripts/fetch-conda.sh | .venv/.runtime
	mkdir -p $(TOOLS)/bin
	scripts/fetch-conda.sh $(TOOLS) ssh openssh:sshd,ssh,ssh-keygen
	touch $@

$(TOOLS)/.browser: scripts/fetch-chromium.sh | .venv/.runtime
	mkdir -p $(TOOLS)/bin
	scripts/fetch-chromium.sh $(TOOLS)
	touch $@

$(TOOLS)/.node: scripts/fetch-conda.sh | .venv/.runtime
	mkdir -p $(TOOLS)/bin
	scripts/fetch-conda.sh $(TOOLS) node 'nodejs>=22.12:node,npm'
	touch $@

$(NODE_MODULES): $(COCKPIT)/package-lock.json | $(TOOLS)/.node
	$(NPM) ci --loglevel error
