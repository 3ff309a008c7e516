"""The Debian package, unpacked but not installed."""

import re

import pytest
from installed import BUILD, check_main_job, need, run


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    need("dpkg-deb", "dpkg-shlibdeps", "file")
    folder = tmp_path_factory.mktemp("deb")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (deb,) = folder.glob("*.deb")
    run("dpkg-deb", "--raw-extract", deb, folder / "root")
    return folder / "root"


def field(package, name):
    return re.search(rf"^{name}: (.*)", (package / "DEBIAN" / "control").read_text(), re.M)[1]


def test_it_runs_the_main_job(package):
    check_main_job(package / "usr")


def test_it_has_the_commands_version(package):
    version = run(package / "usr/bin/tailrace", "--version")
    assert version == f"{field(package, 'Package')} {field(package, 'Version')}\n"


def test_it_depends_on_what_its_binaries_link_and_on_no_driver(package):
    owners = {
        "libc.so.6": "libc6",
        "libgcc_s.so.1": "libgcc-s1",
        "libstdc++.so.6": "libstdc++6",
        "libz.so.1": "zlib1g",
    }
    dynamic = run("readelf", "-d", package / "usr/bin/tailrace", *package.rglob("*.so"))
    needed = {owners[name] for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic) if name in owners}
    depends = {entry.split()[0] for entry in field(package, "Depends").split(",")}
    assert "libc6" in needed
    assert {name for name in depends if "cupti" not in name} == needed


def test_its_files_are_where_debian_looks(package):
    for path in [
        "DEBIAN/shlibs",
        "DEBIAN/triggers",
        "usr/include/tailrace/tailrace.h",
        "usr/share/bash-completion/completions/tailrace",
        "usr/share/doc/tailrace/copyright",
        "usr/share/fish/vendor_completions.d/tailrace.fish",
        "usr/share/man/man1/tailrace.1.gz",
        "usr/share/zsh/vendor-completions/_tailrace",
    ]:
        assert (package / path).is_file()
