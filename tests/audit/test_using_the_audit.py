import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from airflow_resilience.audit import _baseline, assert_clean, audit, enforce, waive
from airflow_resilience.audit._catalog import RULES
from airflow_resilience.audit._rules import CHECKS
from airflow_resilience.errors import ConfigError
from tests.support.docs import ROOT, run_examples

CLEAN = 'with DAG("clean", dagrun_timeout=HOUR, on_failure_callback=print): ...\n'


def test_our_own_dags_have_no_finding():
    assert_clean(ROOT / "dags")


def test_every_rule_is_applied_and_documented():
    assert RULES.keys() == {*CHECKS, "import-error"}
    for page in ("audit.md", "checklist.md"):
        text = (ROOT / "docs" / page).read_text()
        assert [rule for rule in RULES if f"`{rule}`" not in text] == []


def test_airflows_examples_raise_no_false_alarm():
    import airflow

    findings = audit(Path(airflow.__file__).parent / "example_dags")
    judged = {"wall-clock", "credentials", "unsafe-retry", "no-interval", "retry-budget"}
    assert len({finding.dag_id for finding in findings}) > 40
    assert [finding for finding in findings if finding.rule in judged] == []


def test_a_file_that_does_not_load_leaves_the_rest_audited(dags):
    dags.write("import not_installed  # <- import-error\n", "missing.py")
    dags.write("def broken(:  # <- import-error\n", "syntax.py")
    dags.write("raise SystemExit(0)  # <- import-error\n", "exits.py")
    dags.write("import json\njson.loads('{')  # <- import-error\n", "deep.py")
    dags.write("token = 'Tr0ub4dor3xq'  # <- credentials\nint(token)  # <- import-error\n", "leaks.py")
    findings = dags.check('with DAG("d", on_failure_callback=print): ...  # <- run-timeout')
    messages = " ".join(finding.message for finding in findings)
    assert "ModuleNotFoundError: No module named 'not_installed'" in messages
    assert "Tr0ub4dor3xq" not in messages


def test_selecting_rules_does_not_hide_a_file_that_was_not_audited(dags):
    dags.check("import not_installed  # <- import-error\n", "catchup")
    assert audit(dags.folder, ignore=["import-error"]) == []


def test_files_are_chosen_as_airflow_chooses_them(dags):
    dags.write("raise RuntimeError\n", "ignored.py")
    dags.write("ignored.py\n", ".airflowignore", preamble="")
    with zipfile.ZipFile(dags.folder / "packed.zip", "w") as archive:
        archive.writestr(
            "inner.py", "from airflow.sdk import DAG\nd = DAG('zipped')\npassword = 'Tr0ub4dor'\n"
        )
    findings = audit(dags.folder, select=["credentials"])
    assert [(each.file, each.line) for each in findings] == [(f"{dags.folder}/packed.zip/inner.py", 3)]


def test_an_audit_leaves_the_process_as_it_was(dags):
    from airflow.sdk import DAG

    dags.write("VALUE = 1\n", "helper_of_the_dag.py", preamble="")
    dags.write("import helper_of_the_dag\n" + CLEAN)
    before = (list(sys.path), DAG.__init__, DAG.add_task)
    assert audit(dags.folder / "dag.py") == []
    assert (sys.path, DAG.__init__, DAG.add_task) == before
    assert "helper_of_the_dag" not in sys.modules


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("absent", {}, "no file or folder"),
        ("", {}, "no file or folder"),
        ("dags", {}, "finds no DAG"),
        ([], {}, "a path, a DAG or a list"),
        (5, {}, "a path, a DAG or a list"),
        ("dags", {"ignore": ["task-timout"]}, "Did you mean 'task-timeout'"),
        ("dags", {"select": []}, "no rule to apply"),
        ("dags", {"baseline": "absent.json"}, "cannot be read"),
    ],
)
def test_an_audit_of_nothing_is_refused(dags, monkeypatch, target, options, words):
    monkeypatch.chdir(dags.folder.parent)
    with pytest.raises(ConfigError, match=words):
        audit(target, **options)


def test_a_waiver_covers_its_rule_on_its_target_only(dags):
    dags.check(
        """
        with DAG("d", on_failure_callback=print):  # <- run-timeout
            waive("task-timeout", on=Bash(task_id="one", bash_command="x"), reason="bounded by the script")
            waive("catchup", on=Bash(task_id="two", bash_command="x"), reason="x")  # <- task-timeout
            waive("task-timeout", on=task(lambda n: n, task_id="same").expand(n=[1]), reason="instant")
            with TaskGroup("group") as group:
                with TaskGroup("inner"):
                    Bash(task_id="three", bash_command="x")
            waive("task-timeout", "run-timeout", on=group, reason="legacy")

        @dag
        def everything():
            waive("task-timeout", "run-timeout", "alerts", reason="a scratch DAG")
            Bash(task_id="one", bash_command="x")
        everything()
        """
    )


@pytest.mark.parametrize(
    ("rules", "reason", "words"),
    [
        (["alert"], "why", "Did you mean 'alerts'"),
        (["alerts"], " ", "reason"),
        ([], "why", "one rule or more"),
    ],
)
def test_a_waiver_needs_a_real_rule_and_a_reason(rules, reason, words):
    from airflow.sdk import DAG

    with DAG("d"), pytest.raises(ConfigError, match=words):
        waive(*rules, reason=reason)


def test_a_waiver_needs_a_dag():
    with pytest.raises(ConfigError, match="found no DAG"):
        waive("alerts", reason="why")


def test_a_dag_with_a_waiver_still_runs(run_dag):
    from airflow.sdk import DAG, task

    with DAG("waived") as dag:
        waive("task-timeout", on=task(lambda: 7, task_id="seven")(), reason="it cannot hang")
    assert run_dag(dag).xcom("seven") == 7


LEGACY = """
    password = "Tr0ub4dor"
    with DAG("legacy", on_failure_callback=print):
        Bash(task_id="old", bash_command="x")
    """


def test_a_baseline_accepts_old_findings_and_no_new_one(dags, tmp_path):
    dags.write(LEGACY)
    _baseline.write(tmp_path / "baseline.json", audit(dags.folder))
    (dags.folder / "dag.py").unlink()
    dags.write(
        f"\n\n{LEGACY}    Bash(task_id='new', bash_command='x')\n    api_key = 'An0therOne'\n", "moved.py"
    )
    findings = audit(dags.folder, baseline=tmp_path / "baseline.json")
    assert [(each.rule, each.task_id) for each in findings] == [
        ("task-timeout", "new"),
        ("credentials", None),
    ]
    assert "Tr0ub4dor" not in (tmp_path / "baseline.json").read_text()


def test_a_version_1_baseline_is_read_and_written(dags, tmp_path):
    frozen = Path(shutil.copy(ROOT / "tests/formats/audit_baseline_v1.json", tmp_path))
    dags.write(LEGACY)
    dags.write("import not_installed\n", "broken.py")
    assert audit(dags.folder, baseline=frozen) == []
    _baseline.write(tmp_path / "new.json", audit(dags.folder))
    assert json.loads((tmp_path / "new.json").read_text()) == json.loads(frozen.read_text())


@pytest.mark.parametrize("content", ["", "[]", '{"version": 2}', '{"version": 1, "findings": [1]}'])
def test_a_baseline_that_is_none_is_refused(dags, tmp_path, content):
    (tmp_path / "baseline.json").write_text(content)
    with pytest.raises(ConfigError, match=r"baseline\.json"):
        audit(dags.write(CLEAN), baseline=tmp_path / "baseline.json")


def test_dag_objects_are_judged_like_files(dags):
    from airflow.exceptions import AirflowClusterPolicyViolation

    from airflow_resilience._airflow.compat import load_dag_bag

    path = dags.write(
        """
        with DAG("stated", schedule="@daily", catchup=False):
            Bash(task_id="one", bash_command=f"load {date.today()}")

        @dag(schedule="@daily")
        def unstated():
            Bash(task_id="one", bash_command="x", env={"DB_PASSWORD": "Tr0ub4dor"})
        unstated()
        """
    )
    objects = load_dag_bag(str(path)).dags
    findings = audit(objects.values())
    assert findings == audit(path)
    assert {"catchup", "wall-clock", "credentials"} < {finding.rule for finding in findings}
    with pytest.raises(AssertionError, match=r"dag\.py:\d+: catchup: unstated: .* Fix: Pass catchup"):
        assert_clean(objects["unstated"])
    with pytest.raises(AirflowClusterPolicyViolation, match="catchup: unstated"):
        enforce(objects["unstated"], select=["catchup"])
    enforce(objects["stated"], select=["catchup"])


def test_the_manuals_examples(dags, monkeypatch):
    monkeypatch.chdir(dags.folder.parent)
    dags.write(CLEAN)
    names = run_examples("audit.md")
    names["test_dags_are_ready_for_production"]()
    assert [finding.rule for finding in audit(names["dag"])] == ["run-timeout"]


def test_a_cluster_policy_refuses_a_dag_in_a_real_airflow(dags, tmp_path, monkeypatch):
    from tests.support.docs import examples

    (tmp_path / "config").mkdir()
    (tmp_path / "config/airflow_local_settings.py").write_text(
        next(b for b in examples("audit.md") if "enforce" in b)
    )
    dags.write(CLEAN, "clean.py")
    dags.write('with DAG("careless"): ...', "careless.py")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    script = (
        "import json, airflow\nfrom airflow_resilience._airflow.compat import load_dag_bag\n"
        f"bag = load_dag_bag({str(dags.folder)!r})\nprint(json.dumps([bag.dag_ids, bag.import_errors]))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    loaded, errors = json.loads(output.splitlines()[-1])
    assert loaded == ["clean"]
    assert "run-timeout: careless" in errors[str(dags.folder / "careless.py")]
