import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from radarcore import InputError
from radarcore.settings import parse_assignments, read_yaml

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: !!python/name:os.getcwd ''", "could not determine a constructor"),
        ("limit: 1\nother: 2\nlimit: 3", "'limit' is given twice"),
        (ALIASES, "past the limit of 100,000 values"),
        ("a: &a [*a]", "past the limit of 100,000 values"),
        ("a: " + "[" * 900, "cannot be read as YAML"),
        ("#" * 2**21, "past the limit of 1,048,576 bytes"),
        ("- a list", "'key: value'"),
    ],
    ids=lambda text: text[:20],
)
def test_yaml_that_runs_code_hides_a_key_or_explodes_is_refused(tmp_path, text, message):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "settings.yaml")


def test_aliases_and_merged_keys_work(tmp_path):
    (tmp_path / "settings.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}")
    assert read_yaml(tmp_path / "settings.yaml")["b"] == {"x": 1, "y": 3}


@given(st.lists(st.from_regex(r"[ab.]{0,4}=?[-\[\]{}:,'&*!0-9 a]{0,12}", fullmatch=True), max_size=4))
def test_any_assignments_give_settings_or_a_refusal(assignments):
    with contextlib.suppress(InputError):
        assert len(parse_assignments(assignments)) <= len(assignments)


@pytest.mark.parametrize("text", ["day=2024-13-45", "count=!!int many"])
def test_a_value_that_only_looks_like_its_type_is_refused(text):
    with pytest.raises(InputError, match="quote it"):
        parse_assignments([text])
