"""Man pages and completion, for each command that `tailrace --help` lists."""

import gzip
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from installed import BUILD, need, run

TAILRACE = BUILD / "bin" / "tailrace"
LISTING = run(TAILRACE, "--help").split("Commands:\n")[1].split("\n\n")[0]
COMMANDS = [line.split()[0] for line in LISTING.splitlines()]
each_command = pytest.mark.parametrize("command", ["", *COMMANDS])

COMPLETIONS = {
    "tailrace transp": "transpose ",
    "tailrace --vers": "--version ",
    "tailrace transpose --sha": "--shape=",
    "tailrace run --sta": "--stats ",
    "tailrace transpose --json in.n": "in.npy ",
    "tailrace doctor --html=in.n": "--html=in.npy ",
    "tailrace run -- tailra": "tailrace ",
}


def flags_in(text):
    return set(re.findall(r"^ +(?:-., )?(--[\w-]+)", text, re.MULTILINE))


def flags_of(command):
    text = run(TAILRACE, *command.split(), "--help")
    return set(re.findall(r"^  (?:-., |    )(--[\w-]+)", text, re.MULTILINE))


@each_command
def test_the_man_page_has_all_that_the_help_has(prefix, command):
    need("groff")
    name = f"tailrace-{command}".rstrip("-")
    source = gzip.decompress((prefix / "share/man/man1" / f"{name}.1.gz").read_bytes())
    render = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=1000n"]
    shown = subprocess.run(render, input=source, capture_output=True, check=True)
    assert shown.stderr == b""
    page = shown.stdout.decode()

    assert re.search(rf"^NAME\n +{name} - \w", page, re.MULTILINE)
    assert flags_in(page) == flags_of(command)
    text = run(TAILRACE, *command.split(), "--help")
    examples = re.search(r"Examples?:\n(.*?)(\n\n|$)", text, re.DOTALL)[1]
    assert examples.split() == page.split("\nEXAMPLES\n")[1].split("\nSEE ALSO")[0].split()
    assert all(f"tailrace-{other}(1)" in page for other in COMMANDS if not command)


@each_command
def test_each_command_tells_the_version(command):
    version = run(TAILRACE, *command.split(), "--version")
    assert re.fullmatch(r"tailrace \d+\.\d+\.\d+\n", version)


@each_command
def test_the_words_for_the_shells_are_those_of_the_help(command):
    lines = run(TAILRACE, "__words", *command.split()).splitlines()
    words = {line.split("\t")[0].rstrip("=") for line in lines}
    assert words == flags_of(command) | set([] if command else COMMANDS)


@pytest.fixture
def share(prefix, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{prefix}/bin:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TERM", "dumb")
    Path("in.npy").touch()
    return prefix / "share"


@pytest.mark.parametrize(
    ("shell", "start"),
    [
        ("bash --norc -i", "source {}/bash-completion/completions/tailrace"),
        ("zsh -f -i", "fpath+={}/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e"),
    ],
    ids=["bash", "zsh"],
)
def test_the_tab_key_completes(share, shell, start):
    need(shell.split()[0])
    # A Z marks the cursor after the tab. The rest makes the line a command that saves it.
    typed = [f"{line}\tZ' >>lines\x01echo '" for line in COMPLETIONS]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, "\n".join([start.format(share), *typed, "exit\n"]).encode())
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    with subprocess.Popen(["timeout", "60", *shell.split()], **streams, start_new_session=True):
        os.close(terminal)
        with pytest.raises(OSError, match="Input/output"), os.fdopen(keyboard, "rb") as screen:
            screen.read()
    assert Path("lines").read_text().splitlines() == [
        f"{line.rsplit(' ', 1)[0]} {word}Z" for line, word in COMPLETIONS.items()
    ]


def test_fish_completes(share):
    need("fish")
    script = f"source {share}/fish/vendor_completions.d/tailrace.fish\n"
    script += "".join(f"complete --do-complete '{line}'\n" for line in COMPLETIONS)
    offers = run("fish", "--no-config", "--command", script).splitlines()
    assert [offer.split("\t")[0] for offer in offers] == [w.strip() for w in COMPLETIONS.values()]
