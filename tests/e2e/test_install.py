"""A fresh clone, what is made from it, the man page and the completions."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import (
    ROOT,
    SYSTEM_PYTHON,
    TIMEOUT,
    TRACER,
    WORKLOADS,
    Profile,
    make,
    release,
    require,
    require_root,
    sh,
    spawn,
    start,
    wait_until,
)
from users import NOBODY, as_if_by_sudo

PACKAGING = ROOT / "user/packaging"

# They share one clone.
pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.early]


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    """Made from a clone that is then deleted, so that nothing can depend on it."""
    require_root()
    folder = tmp_path_factory.mktemp("products")
    clone = folder / "clone"
    if (ROOT / ".git").exists():
        (folder / "config").write_text("[safe]\ndirectory = *\n")
        trusting = {**os.environ, "GIT_CONFIG_GLOBAL": str(folder / "config")}
        sh(require("git"), "clone", "-q", ROOT, clone, env=trusting)
    else:
        shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns("build"))
    for goal in ("all", "deb", "static"):
        make(clone, "BUILD=build", goal)
    for name, goals in (("installed", ["install"]), ("removed", ["install", "uninstall"])):
        for goal in goals:
            make(clone, "BUILD=build", goal, f"DESTDIR={folder}/{name} here", "PREFIX=/opt/tracer")
    for product in clone.glob("build/tracer*"):
        shutil.copy(product, folder)
    shutil.rmtree(clone)
    return folder


def assert_profiles_python(program):
    script = shutil.copy(WORKLOADS / "python_shares.py", ".")
    sh(program, "-F", 999, "--", SYSTEM_PYTHON, script, 0.2, input="\n")
    (page,), (profile,) = Path().glob("tracer-*.html"), Path().glob("tracer-*.pb.gz")
    assert Profile(profile).share("main", "large") > 0.2 and '"large"' in page.read_text()


def test_a_build_from_a_fresh_clone(products):
    assert_profiles_python(products / "tracer")


def test_make_install_and_uninstall(products):
    prefix = products / "installed here/opt/tracer"
    assert re.fullmatch(r"tracer \d+\.\d+\.\d+\n", sh(prefix / "bin/tracer", "--version"))
    assert os.listdir(products / "installed here") == ["opt"]
    for path in ("man/man1/tracer.1", "zsh/site-functions/_tracer", "doc/tracer/docs/usage.md"):
        assert (prefix / "share" / path).is_file()
    example = prefix / "share/doc/tracer/docs/probes/calc.c"
    sh("gcc", "-DUSE_TRACER_H", f"-I{prefix}/include", example)
    assert [path for path in (products / "removed here").rglob("*") if path.is_file()] == []


def test_the_package(products):
    (package,) = products.glob("*.deb")
    assert "libbpf1" in sh("dpkg-deb", "--field", package, "Depends")
    assert "Inst tracer " in sh("apt-get", "--simulate", "reinstall", package)
    # The private root has none of the libraries, which the simulation has shown to be here.
    sh("dpkg", f"--root={Path.cwd()}/root", "--log=log", "--force-depends", "--install", package)
    program, share = Path("root/usr/bin/tracer").resolve(), Path("root/usr/share")
    assert sh(program, "--version") == "tracer " + sh("dpkg-deb", "--field", package, "Version")
    assert (share / "man/man1/tracer.1.gz").is_file()
    assert (share / "bash-completion/completions/tracer").is_file()
    assert (share / "zsh/vendor-completions/_tracer").is_file()
    assert_profiles_python(program)


def test_the_systemd_unit(products):
    unit = "lib/systemd/system/tracer@.service"
    installed = (products / "installed here/opt/tracer" / unit).read_text()
    assert "\nExecStart=/opt/tracer/bin/tracer " in installed
    sh("dpkg-deb", "--extract", *products.glob("*.deb"), "root")
    packaged = Path("root/usr", unit).read_text()
    assert "\nExecStart=/usr/bin/tracer " in packaged
    # It checks that the program exists, and only warns of a setting that it does not know.
    Path("tracer@web.service").write_text(packaged.replace("=/usr/", f"={Path.cwd()}/root/usr/"))
    command = [require("systemd-analyze"), "verify", "--man=no", "./tracer@web.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "tracer@" not in result.stderr, result.stderr


def test_the_static_binary_in_an_empty_root(products):
    for folder in ("root/proc", "root/sys"):
        os.makedirs(folder)
    shutil.copy(products / "tracer-static", "root/tracer")
    workload = start(SYSTEM_PYTHON, shutil.copy(WORKLOADS / "python_shares.py", "."), 0.2)
    enter = 'mount --rbind /proc root/proc && mount --rbind /sys root/sys && exec chroot root "$@"'
    profiler = spawn(
        *("unshare", "--mount", "sh", "-c", enter, "-", "/tracer", "-p", workload.pid, "-F", 999),
        *("-e", "cpu", "--func", "libc.so.6:clock_gettime", "--max-overhead=100", "-o", "o.pb.gz"),
        stderr=subprocess.PIPE,
    )
    first_line = profiler.stderr.readline()
    assert first_line.startswith("tracer: attached"), first_line
    release(workload)
    messages = profiler.communicate(timeout=TIMEOUT)[1]
    assert profiler.returncode == 0, messages
    assert Profile("root/o.cpu.pb.gz").share("main", "large") > 0.2
    assert Profile("root/o.calls.pb.gz").having("large", "clock_gettime")


def test_the_static_binary_finds_the_user_who_ran_sudo(products, open_folder):
    command = [products / "tracer-static", "--", "sh", "-c", "id -G; echo $HOME"]
    said = sh(*command, env=as_if_by_sudo(), cwd=open_folder)
    assert said.split() == [str(NOBODY.pw_gid), NOBODY.pw_dir]


def flags_in(text, line_start):
    """Each with its letter and the name of its value."""
    return set(re.findall(rf"^{line_start}(?:(-\w), )?(--[\w-]+)(?: ([A-Z\[]\S+))?", text, re.M))


@pytest.fixture(scope="module")
def help_text():
    return sh(TRACER, "--help")


@pytest.fixture(scope="module")
def flags_by_command(help_text):
    """Those that the tracer accepts after each subcommand; "" is none."""

    def applies(command, flag, value):
        words = [TRACER, *command.split(), flag, *["?"] * bool(value), "--no-such-flag"]
        said = subprocess.run(words, capture_output=True, text=True).stderr
        return not re.search("does not apply|use it with", said)

    flags = flags_in(help_text, " {2,6}")
    return {
        command: {flag for _, flag, value in flags if applies(command, flag, value)}
        for command in ("", *re.findall(r"^ +tracer ([a-z]+) ", help_text, re.M))
    }


def test_the_man_page_is_in_step_with_the_help(help_text, flags_by_command):
    command = [require("groff"), "-man", "-ww", "-Tascii", "-P-cbou", ROOT / "docs/tracer.1"]
    page = subprocess.run(command, capture_output=True, text=True)
    assert page.stderr == ""
    in_page = flags_in(page.stdout, " {5,7}")
    assert in_page == flags_in(help_text, " {2,6}") and ("-F", "--frequency", "HZ") in in_page
    assert all(f"tracer {command}" in page.stdout for command in flags_by_command)


def bash_offers(line):
    script = (
        '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tracer; echo "${COMPREPLY[@]}"'
    )
    return set(sh("bash", "-c", script, PACKAGING / "completion.bash", *line.split(" ")).split())


def zsh_offers(line):
    """What a real shell lists for it."""
    Path("functions").mkdir(exist_ok=True)
    shutil.copy(PACKAGING / "completion.zsh", "functions/_tracer")
    Path(".zshrc").write_text(
        "fpath=($PWD/functions $fpath); autoload compinit; compinit -u; PS1='> '\n"
        "zstyle ':completion:*' verbose no; LISTMAX=1000\n"
        "show() { zle list-choices; zle -R; : >listed }; zle -N show; bindkey '^T' show\n"
    )
    Path("listed").unlink(missing_ok=True)
    tmux = [require("tmux"), "-S", tempfile.mktemp(dir=".")]  # the last server may not be gone

    def screen():
        return sh(*tmux, "capture-pane", "-p").partition("\n")

    sh(*tmux, "new-session", "-d", "-x", 200, "-y", 60, f"ZDOTDIR=. exec {require('zsh')} -d")
    try:
        wait_until(lambda: screen()[0] == ">")
        sh(*tmux, "send-keys", line, "C-t")
        wait_until(lambda: Path("listed").exists() and screen()[2].strip())
        return set(screen()[2].split())
    finally:
        sh(*tmux, "kill-server")


@pytest.mark.parametrize("offers", [bash_offers, zsh_offers])
def test_completion_is_in_step_with_the_help(offers, flags_by_command):
    assert len(flags_by_command) > 3
    assert offers("tracer ") == flags_by_command.keys() - {""}
    for command, flags in flags_by_command.items():
        assert offers(" ".join(["tracer", *command.split(), "--"])) == flags, command
    for flag in ("--format", "--frames", "--event", "--group-by"):
        said = subprocess.run([TRACER, flag, "?"], capture_output=True, text=True).stderr
        choices = set(re.findall(r"\w+", said.partition("; give ")[2].partition(" ")[2]))
        assert offers(f"tracer {flag} ") == choices - {"one", "any", "of", "or"}
    Path("app.folded").touch()
    assert "app.folded" in offers("tracer report --normalize ap")
    assert "python3" in offers("tracer -d 5 -- pytho")
