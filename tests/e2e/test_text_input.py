"""Every text that a user hands in is UTF-8. Any wider encoding gets one message, from a file and a pipe alike."""
import subprocess

import pytest

READERS = {"config": ["config", "--config"], "log": ["demo", "check", "kernel-log", "--kernel-log"],
           "reports": ["fleet"], "hosts": ["collectives", "--dry-run", "--hostfile"]}


@pytest.mark.parametrize("encoding", ["UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32"])
@pytest.mark.parametrize("reader", READERS)
def test_a_wide_encoding_is_named_and_the_advice_works(gpuward, tmp_path, reader, encoding):
    path = tmp_path / "saved"
    path.write_bytes("# é\n".encode(encoding))
    said = f"is {encoding}, and gpuward reads only UTF-8; convert it with `iconv -f {encoding} -t UTF-8`"
    from_file = gpuward(*READERS[reader], path, code=None)
    assert from_file.returncode != 0 and f"{path} {said}" in " ".join((from_file.stdout + from_file.stderr).split())
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        piped = gpuward(*READERS[reader], "-", stdin=pipe.stdout, code=from_file.returncode)
    assert f"standard input {said}" in " ".join((piped.stdout + piped.stderr).split())
    assert subprocess.check_output(["iconv", "-f", encoding, "-t", "UTF-8", path]).decode() == "# é\n"


def test_a_log_with_a_stray_byte_is_still_read(gpuward, tmp_path):
    (tmp_path / "log").write_bytes(b"[    4.000000] caf\xe9[77]: segfault at 0\n"
                                   b"[    5.000000] amdgpu 0000:03:00.0: amdgpu: GPU reset(1) failed\n")
    gpuward("demo", "check", "kernel-log", "--kernel-log", tmp_path / "log", code=2)
