# `make` builds build/tracer. The README lists the other targets.
BUILD ?= build
CLANG ?= clang
# `make ARCH=aarch64` on x86-64 builds with clang, against the libraries in SYSROOT.
ARCH ?= $(shell uname -m)
DEBIAN_ARCH := $(if $(filter aarch64,$(ARCH)),arm64,amd64)
ifneq ($(ARCH),$(shell uname -m))
BUILD := $(if $(filter file,$(origin BUILD)),build/$(ARCH),$(BUILD))
SYSROOT ?= $(or $(TRACER_TEST_CACHE),/var/cache/tracer-tests)/$(DEBIAN_ARCH)-libraries
CC := $(CLANG)
CROSS_FLAGS := --target=$(ARCH)-linux-gnu --sysroot=$(SYSROOT)
LDFLAGS += $(CROSS_FLAGS) -fuse-ld=lld
CROSS_JOB := $(DEBIAN_ARCH)
endif
# Ubuntu's bpftool on PATH is a wrapper that wants the running kernel's package.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/sbin/bpftool) bpftool)
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 600
VERSION := $(shell sed -n 's/.*TRACER_VERSION "\(.*\)"/\1/p' user/cli/help.h)

# `make lint` adds -Werror. A newer compiler's warnings must not stop a user's build.
WARNINGS := -Wall -Wextra $(WERROR)
USER_FLAGS := $(CROSS_FLAGS) -std=gnu11 -D_GNU_SOURCE -Iinclude -Iinclude/arch/$(ARCH) -Iuser -Ibpf -isystem $(BUILD)
BPF_FLAGS := -target bpf -mcpu=v3 -D__TARGET_ARCH_$(subst amd64,x86,$(DEBIAN_ARCH)) -Iinclude -Iinclude/arch/$(ARCH) -Ibpf \
	-isystem vmlinux
LIBS := -lbpf -ldw -lelf -lz -ldeflate -llzma -lzstd -liberty -lncursesw -ljansson -levent_extra -levent_core -lm -pthread
# Of the two, only x86-64 takes a library to decode.
DECODER := $(if $(filter x86_64,$(ARCH)),-lZydis)

BPF_SOURCES := $(wildcard bpf/*/*.bpf.c bpf/runtime/$(ARCH)/*.bpf.c)
STATIC_SOURCE := user/packaging/static.c
USER_SOURCES := $(filter-out $(STATIC_SOURCE) user/arch/%,$(wildcard user/*.c user/*/*.c user/*/*/*.c)) \
	$(wildcard user/arch/$(ARCH)/*.c)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
# The walkers are built a second time, for the tracer itself.
WALKER_SOURCES := $(filter-out %_hooks.bpf.c,$(wildcard bpf/walk/*.c bpf/runtime/*.c bpf/runtime/$(ARCH)/*.c))
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o) $(WALKER_SOURCES:%.bpf.c=$(BUILD)/%.host.o)
UNIT_SOURCES := $(wildcard tests/unit/*.c tests/walks/*.c)
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
SKELETON := $(BUILD)/tracer.skel.h

.PHONY: all units fuzzers fuzz install uninstall deb static demo test test-all test-sanitized bench
.PHONY: lint lint-build lint-quickly tidy format clean FORCE
.DELETE_ON_ERROR:

all: $(BUILD)/tracer

$(BUILD)/tracer: $(USER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(DECODER) -o $@

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g $(WARNINGS) -Wno-unused-parameter -MMD -MP -c $< -o $@

$(BUILD)/%.host.o: %.bpf.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) $(WARNINGS) -Wno-unused-parameter -fno-strict-aliasing -MD -MP -c $< -o $@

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
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) $(DECODER) -lcmocka -o $@

units: $(UNIT_PROGRAMS)

FUZZ_SOURCES := $(wildcard tests/fuzz/*.c)
# Warnings are the business of `make lint`.
SANITIZED = BUILD=$(BUILD)/sanitized CC=$(CLANG) \
	CFLAGS="-w -O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"

$(BUILD)/fuzz: $(FUZZ_SOURCES:%.c=$(BUILD)/%.o) \
		$(filter-out %/main.o $(BUILD)/user/cli/%,$(USER_OBJECTS))
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LIBS) $(DECODER) -o $@

fuzzers:
	@$(MAKE) $(SANITIZED) $(BUILD)/sanitized/fuzz

INSTALL_ROOT = $(DESTDIR)$(PREFIX)
# Each is SOURCE:DESTINATION. Debian's zsh reads site-functions under /usr/local only.
ZSH_FOLDER ?= share/zsh/site-functions
INSTALLED_DATA = include/tracer.h:include/tracer.h docs/tracer.1:share/man/man1/tracer.1 \
	$(BUILD)/tracer@.service:lib/systemd/system/tracer@.service \
	user/packaging/completion.bash:share/bash-completion/completions/tracer \
	user/packaging/completion.zsh:$(ZSH_FOLDER)/_tracer LICENSE:share/doc/tracer/copyright \
	$(foreach file,README.md $(wildcard docs/*.md docs/*.png docs/probes/*),$(file):share/doc/tracer/$(file))

# Made anew each time, because PREFIX may have changed.
$(BUILD)/tracer@.service: user/packaging/tracer@.service FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@sed 's|@PREFIX@|$(PREFIX)|' $< >$@

install: $(BUILD)/tracer $(BUILD)/tracer@.service
	install -D -m 755 $< "$(INSTALL_ROOT)/bin/tracer"
	@for pair in $(INSTALLED_DATA); do \
		install -D -m 644 "$${pair%:*}" "$(INSTALL_ROOT)/$${pair#*:}" || exit; done

uninstall:
	rm -f "$(INSTALL_ROOT)/bin/tracer"
	@for pair in $(INSTALLED_DATA); do rm -f "$(INSTALL_ROOT)/$${pair#*:}" || exit; done
	@[ ! -d "$(INSTALL_ROOT)/share/doc/tracer" ] || find "$(INSTALL_ROOT)/share/doc/tracer" -type d -empty -delete

$(BUILD)/tracer_$(VERSION)_$(DEBIAN_ARCH).deb: $(BUILD)/tracer user/packaging/deb.sh \
		$(foreach pair,$(INSTALLED_DATA),$(firstword $(subst :, ,$(pair))))
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/root PREFIX=/usr ZSH_FOLDER=share/zsh/vendor-completions
	user/packaging/deb.sh $(BUILD)/deb $(VERSION) $@ $(ARCH) $(SYSROOT)

# Debian has no static Zydis, so one is made from its source package.
ZYDIS_ARCHIVE ?= $(BUILD)/zydis/libZydis.a

$(BUILD)/zydis/libZydis.a: user/packaging/static-zydis.sh
	CC="$(CC)" $< $@

$(BUILD)/tracer-static: $(USER_OBJECTS) $(STATIC_SOURCE:%.c=$(BUILD)/%.o) $(if $(DECODER),$(ZYDIS_ARCHIVE))
	$(CC) $(CFLAGS) $(LDFLAGS) -static-pie -s $^ $(LIBS) -ltinfo -lbz2 -o $@

# These install what they need, and leave the build folder to whoever ran sudo.
BUILD_IN_PARALLEL = $(MAKE) --no-print-directory -s -j$$(nproc)
HAND_BACK = status=$$?; [ -z "$$SUDO_UID" ] || chown -R "$$SUDO_UID:$$SUDO_GID" $(BUILD); exit $$status
IN_TESTS = TRACER_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$(CURDIR)/tests/e2e
BUILD_FOR_CHECKS = tests/cached.sh $(BUILD_IN_PARALLEL)
# One more than there are cores, because tests also sleep.
JOBS ?= $$(($$(nproc) + 1))
PYTEST = $(PYTHON) -m pytest -q -n $(JOBS) --dist loadgroup

deb:
	@tests/setup.sh build package $(CROSS_JOB)
	@$(BUILD_IN_PARALLEL) $(BUILD)/tracer_$(VERSION)_$(DEBIAN_ARCH).deb; $(HAND_BACK)

static:
	@tests/setup.sh build package $(CROSS_JOB)
	@$(BUILD_IN_PARALLEL) $(BUILD)/tracer-static && echo "wrote $(BUILD)/tracer-static"; $(HAND_BACK)

demo:
	@tests/setup.sh build
	@$(BUILD_IN_PARALLEL) all && $(BUILD)/tracer -F 999 -o $(BUILD)/demo.html -o $(BUILD)/demo.pb.gz \
		-- $(PYTHON) tests/workloads/demo.py; $(HAND_BACK)

test:
	@tests/setup.sh build package test
	@$(BUILD_FOR_CHECKS) all units fuzzers && $(IN_TESTS) $(PYTEST) tests $(ARGS); $(HAND_BACK)

fuzz:
	@TRACER_FUZZ_SECONDS=$(FUZZ_SECONDS) $(MAKE) --no-print-directory test ARGS="-k test_fuzzer $(ARGS)"

# The tests of installing make builds of their own, and the guests are too slow.
test-sanitized:
	@tests/setup.sh build package test
	@$(BUILD_FOR_CHECKS) $(SANITIZED) all units && $(IN_TESTS) TRACER_BUILD=$(abspath $(BUILD))/sanitized \
		$(PYTEST) tests/unit tests/e2e --ignore tests/e2e/test_install.py $(ARGS); $(HAND_BACK)

test-all:
	@tests/setup.sh matrix
	@$(MAKE) --no-print-directory test ARGS='--all $(ARGS)'

bench:
	@tests/setup.sh build bench
	@$(BUILD_IN_PARALLEL) all && $(IN_TESTS) $(PYTHON) tests/bench/run.py $(ARGS); $(HAND_BACK)

C_FILES = $(shell find bpf include user tests -name '*.[ch]' -o -name '*.cpp')
WORKLOAD_HEADERS = -isystem /usr/include/lua5.4 \
	$(addprefix -isystem ,$(wildcard /usr/lib/jvm/*/include /usr/lib/jvm/*/include/linux))
OTHER_ARCH = $(filter-out $(ARCH),x86_64 aarch64)
TIDY = xargs -P$$(nproc) -I{} tests/tidy.sh {}

lint: lint-quickly tidy

lint-build:
	@tests/setup.sh build lint
	$(BUILD_FOR_CHECKS) BUILD=$(BUILD)/lint WERROR=-Werror all units

lint-quickly: lint-build
	@clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m flake8 tests
	@tests/eslint.sh
	shellcheck .ci/run tests/*.sh user/packaging/*.sh user/packaging/*.bash

tidy: lint-build
	@printf '%s\n' $(BPF_SOURCES) | $(TIDY) $(BPF_FLAGS)
	@printf '%s\n' $(USER_SOURCES) $(STATIC_SOURCE) $(UNIT_SOURCES) $(FUZZ_SOURCES) $(wildcard tests/workloads/*.c) | \
		$(TIDY) $(USER_FLAGS) -isystem $(BUILD)/lint $(WORKLOAD_HEADERS)
	@printf '%s\n' bpf/runtime/$(OTHER_ARCH)/*.c | $(TIDY) $(subst $(ARCH),$(OTHER_ARCH),$(BPF_FLAGS))
	@printf '%s\n' user/arch/$(OTHER_ARCH)/*.c | $(TIDY) $(subst $(ARCH),$(OTHER_ARCH),$(USER_FLAGS))

format:
	@clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(BPF_OBJECTS:.o=.d) $(USER_OBJECTS:.o=.d) $(UNIT_PROGRAMS:=.d) \
	$(FUZZ_SOURCES:%.c=$(BUILD)/%.d)
