import pytest

from fidstore.cli import serve
from fidstore.common.errors import InputError
from fidstore.service import server


@pytest.mark.parametrize(
    ("variable", "arguments", "port"),
    [("tcp://10.0.0.1:80", [], serve.DEFAULT_PORT), ("tcp://10.0.0.1:80", ["--port", 9], 9), ("81", [], 81)],
)
def test_port_that_kubernetes_sets_is_ignored(fidstore, monkeypatch, variable, arguments, port):
    def report_port(host, port, access):
        raise InputError(f"would bind {port}.")

    monkeypatch.setattr(server, "bind", report_port)  # the default port may be taken on this machine
    monkeypatch.setenv("FIDSTORE_PORT", variable)
    assert f"would bind {port}." in fidstore("serve", "--columns", "a", *arguments, fails=True).err


@pytest.mark.parametrize("port", ["eighty", "70000", "tcp://10.0.0.1:80"])
def test_port_that_is_no_number_is_refused(fidstore, port):
    assert "from 0 to 65535" in fidstore("serve", "--columns", "a", "--port", port, fails=True).err
