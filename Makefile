# `make` builds build/tracer. The README lists the other targets.
BUILD ?= build
ARCH := x86_64
CLANG ?= clang
# Ubuntu's bpftool on PATH is a wrapper that wants the running kernel's package.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/sbin/bpftool) bpftool)
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g

# `make lint` adds -Werror. A newer compiler's warnings must not stop a user's build.
WARNINGS := -Wall -Wextra $(WERROR)
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE -Iinclude -Iuser -isystem $(BUILD)
BPF_FLAGS := -target bpf -mcpu=v3 -D__TARGET_ARCH_x86 -Iinclude -Ibpf -isystem vmlinux/$(ARCH)
LIBS := -lbpf -ldw -lelf -lz -llzma -liberty -lZydis -lncursesw -ljansson -pthread

BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
USER_SOURCES := $(wildcard user/*.c user/*/*.c user/*/*/*.c)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o)
UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
SKELETON := $(BUILD)/tracer.skel.h

.PHONY: all units demo test test-kernels bench lint format clean
.DELETE_ON_ERROR:

all: $(BUILD)/tracer

$(BUILD)/tracer: $(USER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g $(WARNINGS) -Wno-unused-parameter -MMD -MP -c $< -o $@

$(BUILD)/tracer.bpf.o: $(BPF_OBJECTS)
	$(BPFTOOL) gen object $@ $^

$(SKELETON): $(BUILD)/tracer.bpf.o
	echo '/* NOLINTBEGIN */' > $@
	$(BPFTOOL) gen skeleton $< name tracer_bpf >> $@
	echo '/* NOLINTEND */' >> $@

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) $(WARNINGS) -MD -MP -c $< -o $@

$(filter $(BUILD)/user/kernel/%,$(USER_OBJECTS)): $(SKELETON)
$(BUILD)/user/output/html.o: $(wildcard user/output/page/*)

$(UNIT_PROGRAMS): %: %.o $(filter-out %/main.o,$(USER_OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

units: $(UNIT_PROGRAMS)

# These install what they need, and leave the build folder to whoever ran sudo.
BUILD_IN_PARALLEL = $(MAKE) --no-print-directory -s -j$$(nproc)
HAND_BACK = status=$$?; [ -z "$$SUDO_UID" ] || chown -R "$$SUDO_UID:$$SUDO_GID" $(BUILD); exit $$status
IN_TESTS = TRACER_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$(CURDIR)/tests/e2e

demo:
	@tests/setup.sh build
	@$(BUILD_IN_PARALLEL) all && $(BUILD)/tracer -F 999 -o $(BUILD)/demo.html -o $(BUILD)/demo.pb.gz \
		-- $(PYTHON) tests/workloads/demo.py; $(HAND_BACK)

test:
	@tests/setup.sh build test
	@$(BUILD_IN_PARALLEL) all units && $(IN_TESTS) $(PYTHON) -m pytest -q tests $(ARGS); $(HAND_BACK)

test-kernels:
	@TRACER_ENGINE_KERNELS="6.1 6.12" $(MAKE) --no-print-directory test ARGS="-k kernels $(ARGS)"

bench:
	@tests/setup.sh build bench
	@$(BUILD_IN_PARALLEL) all && $(IN_TESTS) $(PYTHON) tests/bench/run.py $(ARGS); $(HAND_BACK)

C_FILES = $(shell find bpf include user tests -name '*.[ch]' -o -name '*.cpp')
TIDY = xargs -P$$(nproc) -I{} clang-tidy --quiet {} --

lint:
	@tests/setup.sh build lint
	$(BUILD_IN_PARALLEL) BUILD=$(BUILD)/lint WERROR=-Werror all units
	@clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(BPF_SOURCES) | $(TIDY) $(BPF_FLAGS)
	@printf '%s\n' $(USER_SOURCES) $(UNIT_SOURCES) $(wildcard tests/workloads/*.c) | \
		$(TIDY) $(USER_FLAGS) -isystem $(BUILD)/lint
	$(PYTHON) -m flake8 tests
	shellcheck .ci/run tests/*.sh

format:
	@clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(BPF_OBJECTS:.o=.d) $(USER_OBJECTS:.o=.d) $(UNIT_PROGRAMS:=.d)
