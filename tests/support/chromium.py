"""Finds Chromium, or installs it: the one on PATH, else Debian's, else Playwright's own download."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-resilience", "chromium")
_INSTALL = ("install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core")
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def launch_options():
    """For Playwright's ``chromium.launch``. Raises, with each reason, if there is no way to a browser."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    failures = []
    with open(_CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for way in (_on_path, _installed if os.geteuid() == 0 else _unpacked, _downloaded):
            try:
                return {**way(), "args": _OFFLINE}
            except OSError as error:
                failures.append(str(error))
    raise RuntimeError("\n".join(["The page's tests need Chromium. Put one on PATH.", *failures]))


def _on_path():
    if not (found := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise FileNotFoundError("No chromium is on PATH.")
    _run(found, "--version")  # Ubuntu's may be a stub that asks for a snap.
    return {"executable_path": found}


def _installed():
    _run("apt-get", "update")
    _run("apt-get", "--option=DPkg::Lock::Timeout=300", *_INSTALL)
    return _on_path()


def _unpacked():
    """Without root: Debian's package and the libraries that this machine lacks, unpacked into the cache."""
    root = _CACHE / "root"
    if not root.exists():
        _unpack(root)
    libraries = [
        *root.glob("lib/*-linux-gnu"),
        *root.glob("usr/lib/*-linux-gnu"),
        *root.glob("usr/lib/*/pulseaudio"),
    ]
    fonts = _CACHE / "fonts.conf"
    folders = (
        f"<dir>{root}/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>{_CACHE}/fonts</cachedir>"
    )
    fonts.write_text(f"<fontconfig>{folders}</fontconfig>")
    env = {
        **os.environ,
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "FONTCONFIG_FILE": str(fonts),
    }
    program = root / "usr/lib/chromium/chromium"
    _run(program, "--version", env=env)
    return {"executable_path": program, "env": env}


def _unpack(root):
    work = _CACHE / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    private = (f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "Debug::NoLocking=true")
    apt = ("apt-get", *(f"--option={option}" for option in private))
    _run(*apt, "update")
    _run(*apt, "--download-only", *_INSTALL)
    (work / "root").mkdir(exist_ok=True)
    for package in work.glob("archives/*.deb"):
        _run("dpkg-deb", "--extract", package, work / "root")
    (work / "root").rename(root)
    shutil.rmtree(work)


def _downloaded():
    _run(sys.executable, "-m", "playwright", "install", "--only-shell", "chromium")
    return {}


def _run(*command, env=None):
    env = env or {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise OSError(f"{' '.join(map(str, command))} failed: {(done.stdout + done.stderr)[-1000:]}")
