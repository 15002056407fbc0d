import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from pacbound.config import presets, with_config
from pacbound.reporting.percentages import confidence, percent_up

QUICK = ("--model", "linear", "--effort", "quick")


def test_compute_alone_is_not_vacuous_and_says_where_it_saved(pacbound_cli, tmp_path):
    (tmp_path / "pacbound-report.json").write_text("mine")
    code, out, _ = pacbound_cli("compute")
    assert code == 0 and "With 95% confidence" in out and "header" in out and "pacbound-report-2.json" in out
    assert (tmp_path / "pacbound-report.json").read_text() == "mine"
    assert json.loads((tmp_path / "pacbound-report-2.json").read_text())["bound"] < 0.37
    assert pacbound_cli("verify", "pacbound-report-2.json")[0] == 0


def test_json_is_alone_on_stdout_and_fits_the_published_schema(pacbound_cli, tmp_path):
    code, out, _ = pacbound_cli("compute", *QUICK, "--json", "--out", "new/r.json")
    assert code == 0 and out == (tmp_path / "new/r.json").read_text()
    published = json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text())
    jsonschema.validate(json.loads(out), published)
    assert json.loads(pacbound_cli("schema")[1])["properties"].keys() == published["properties"].keys()


@pytest.mark.parametrize(
    "out, cause", [(".", "it is a folder"), ("file/r.json", "Cannot write"), ("file", "is an input")]
)
def test_a_path_that_cannot_be_written_is_found_before_anything_is_read(pacbound_cli, tmp_path, out, cause):
    (tmp_path / "file").write_text("mine")
    code, _, err = pacbound_cli("compute", "--dataset", "file", "--out", out)
    assert code == 2 and cause in err
    assert (tmp_path / "file").read_text() == "mine"


def test_flags_override_a_config(pacbound_cli, tmp_path):
    (tmp_path / "c.toml").write_text('\ufeffmodel = "linear"\ndim = 45\nquant-epochs = 0\nlevels = 3\ndelta = 0.01\n')
    report = json.loads(pacbound_cli("compute", "--config", "c.toml", "--dim", "36", "--effort", "quick", "--json")[1])
    assert (report["model"], report["dim"], report["levels"], report["delta"]) == ("linear", 36, 3, 0.01)
    assert with_config(tmp_path / "c.toml", {"quantizer": "lattice"}).keys() >= {"dim", "quantizer"}
    assert "levels" not in with_config(tmp_path / "c.toml", {"quantizer": "lattice"})


@pytest.mark.parametrize("preset", presets())
def test_every_preset_holds_valid_options(preset):
    from pacbound.conflicts import check_settings
    from pacbound.settings import Settings

    options = with_config(preset, {})
    first = {
        name: value[0] if isinstance(value, list) and name != "bottleneck" else value for name, value in options.items()
    }
    check_settings(Settings.of(**first))


def test_markup_and_escape_codes_stay_text(pacbound_cli):
    code, _, err = pacbound_cli("verify", "[bold]x[/red]\x1b[2J.json")
    assert code == 2 and "[bold]x[/red]\\x1b[2J.json" in err


def test_a_diverged_run_exits_1(pacbound_cli):
    code, _, err = pacbound_cli("compute", "--model", "mlp", "--lr", "1e30", "--effort", "quick")
    assert code == 1 and "diverged" in err


def test_help_imports_nothing_heavy(new_python):
    helping = "from pacbound.cli.main import app; app(['compute', '--help'], standalone_mode=False)"
    said = new_python(f"{helping}; import sys; print(*sys.modules)")
    assert "--quant-epochs" in said and not {"torch", "numpy", "scipy"} & set(said.split())


@pytest.mark.parametrize("command", [(), ("compute",), ("sweep",), ("verify",), ("analyze",)], ids=str)
def test_help_shows_no_value_for_a_switch(pacbound_cli, command):
    code, out, _ = pacbound_cli(*command, "--help")
    assert code == 0 and "--help" in out and "bool" not in out


def test_a_process_that_has_loaded_triton_ends_quietly():
    pytest.importorskip("triton")
    code = "from pacbound import process; process.tune(); import triton"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


def test_figures_are_rounded_against_the_user():
    assert percent_up(0.100001) == "10.01%"
    assert (confidence(0.05), confidence(0.1), confidence(1e-9)) == ("95%", "90%", "99.9999999%")


def test_a_bottleneck_is_shown_beside_lemma_one_analysed_and_drawn(pacbound_cli, tmp_path):
    options = ("--model", "mlp", "--bottleneck", "8,2", "--prior-fraction", "0.5", "--effort", "quick")
    code, out, _ = pacbound_cli("compute", *options, "--out", "r.json")
    assert code == 0 and "Lemma 1" in out
    code, out, _ = pacbound_cli("analyze", "r.json", "--constants", "alpha=1,lipschitz=0.5", "--out", "a.json")
    assert code == 0 and "Theorem 4" in out
    assert pacbound_cli("report", "a.json")[0] == 0
    assert "Theorem 4" in (tmp_path / "a.html").read_text()
