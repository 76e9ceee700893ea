# `make` builds build/tracer. The README lists the other targets.
BUILD ?= build
ARCH := x86_64
CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Werror
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE -Iinclude -Iuser -isystem $(BUILD)
BPF_FLAGS := -target bpf -mcpu=v3 -D__TARGET_ARCH_x86 -Iinclude -Ibpf -isystem vmlinux/$(ARCH)
LIBS := -lbpf -ldw -lelf -lz -llzma -liberty

BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
USER_SOURCES := $(wildcard user/*.c user/*/*.c user/*/*/*.c)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o)
SKELETON := $(BUILD)/tracer.skel.h

.PHONY: all clean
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
	$(BPFTOOL) gen skeleton $< name tracer_bpf > $@

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) $(WARNINGS) -MD -MP -c $< -o $@

$(filter $(BUILD)/user/kernel/%,$(USER_OBJECTS)): $(SKELETON)
$(BUILD)/user/output/html.o: $(wildcard user/output/page/*)

clean:
	rm -rf $(BUILD)

-include $(BPF_OBJECTS:.o=.d) $(USER_OBJECTS:.o=.d)
