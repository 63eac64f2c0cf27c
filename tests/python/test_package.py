"""The product as users get it."""

import os
import subprocess
import tomllib

import tilewright as tw


def test_pip_installs_the_package_and_the_command(python, root, tmp_path):
    python("-m", "venv", "--without-pip", "venv")
    interpreter = tmp_path / "venv/bin/python"
    # With the other builds' flags and a folder beside theirs, the compiler's cache serves it.
    settings = [
        f"--config-settings={s}" for s in ("build-dir=build/wheel", "cmake.define.TW_WERROR=ON")
    ]
    python("-m", "pip", "--python", interpreter, "install", "-q", *settings, root)
    environment = {"PATH": f"{interpreter.parent}:{os.environ['PATH']}"}

    def output(*words):
        return subprocess.check_output(words, cwd=tmp_path, env=environment, text=True)

    script = "import tilewright as tw; print(tw.segment_max([1, 5, 2], [0, 0, 1]), tw.__file__)"
    assert output("python", "-c", script).startswith(f"[5 2] {tmp_path}/venv/")
    assert output("tilewright", "--version") == f"tilewright {tw.__version__}\n"
    (tmp_path / "a.cases").write_text("segment_max data=f32:300 ids=i32:300\n")
    report = subprocess.run(
        [interpreter, "-m", "tilewright.compare", "a.cases"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "absent peer: torch (not installed)" in report.stdout
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert project["version"] == tw.__version__


def test_the_shared_library_exports_only_its_own_names(root):
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", root / "build/dev/libtilewright.so"]
    )
    names = [line.split()[-1] for line in listing.decode().splitlines()]
    assert "tw_segment_max" in names
    assert [name for name in names if not name.startswith("tw_")] == []


def test_the_headers_work_from_cpp(root, tmp_path):
    source = "#include <tilewright/tilewright.h>\nint main() { return tw_split(5, 4, 0, 1).end; }"
    compiler = [
        "g++",
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-I{root}/include",
    ]
    link = ["-x", "none", root / "build/dev/libtilewright.a", "-o", tmp_path / "program"]
    subprocess.run([*compiler, "-x", "c++", "-", *link], input=source, text=True, check=True)
    assert subprocess.run(tmp_path / "program").returncode == 2


def test_the_digits_example_agrees_with_jax(python, root):
    assert "agree with JAX" in python(root / "examples/pool_digits.py").stdout


def test_the_message_passing_example_agrees_with_pytorch(python, root):
    assert "agree with PyTorch" in python(root / "examples/message_passing.py", 300, 4000).stdout
