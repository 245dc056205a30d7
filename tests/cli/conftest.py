import logging

import pytest

from facetasks.cli.app import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("facetasks")
    monkeypatch.setattr(logger, "handlers", [])  # `main` sets these
    monkeypatch.setattr(logger, "propagate", True)


@pytest.fixture
def command(capsys):
    def output(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main(list(arguments))
        assert not exit.value.code
        return capsys.readouterr().out

    return output
