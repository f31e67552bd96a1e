"""Files as people really save and type them."""

import pytest

from envsim import InputError, load_task

CLEAN = "base: floor\nmax_steps: 100000\nagents:\n  drive: differential\npayload:\n  mass: 0.0003\n  shape: disc\n"


def loaded(tmp_path, content):
    path = tmp_path / "tâche 1.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_task(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace("0.0003", "'3E-4'"),
        CLEAN.replace("0.0003", "[.0003, 0.0003]"),
        CLEAN.replace("100000", "100_000"),
        CLEAN.replace("100000", "1e5"),
        CLEAN.replace("100000", "0100000"),
        CLEAN.replace("max_steps", "Max-Steps"),
        CLEAN.replace("agents:\n  drive", "agents.drive"),
        "---\n# a comment\n" + CLEAN + "goal:\nlidar: {}\n",
    ],
)
def test_untidy_files_give_the_same_task(tmp_path, content):
    expected = load_task(
        "floor", {"max_steps": 100_000, "agents.drive": "differential", "payload": {"mass": 3e-4, "shape": "disc"}}
    )
    assert loaded(tmp_path, content) == expected != load_task("floor")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("payload:\n  mas: 3", "payload: unknown key 'mas'. Did you mean 'mass'?"),
        ("payload:\n  mass: heavy", "payload.mass: should be a valid number"),
        ("payload:\n  mass: -1", "payload.mass: should be greater than 0"),
        ("payload:\n  mass: nan", "payload.mass"),
        ("payload:\n  mass: 0,5", "comma"),
        ("payload:\n  mass: [4, 2]", "lowest, highest"),
        ("payload: 3", "payload: expected 'key: value'"),
        ("payload:\n  shape: sqare", "Did you mean 'square'?"),
        ("agents:\n  count: 2.5", "agents.count"),
        ("agents:\n  drive: tank", "'holonomic', 'differential' or 'twist'"),
        ("goal:\n  heading: 90", "payload.turns"),
        ("payload:\n\tmass: 3", "line 2: a tab"),
        ("dt: 0.1\nDT: 0.2", "line 2: duplicate key"),
        ("payload.mass: 1\npayload:\n  mass: 2", "line 2: duplicate key 'payload.mass'"),
        ("payload: {shape: disc}\npayload.shape.disc: 0.2", "line 2: duplicate key 'payload.shape'"),
        ("max_steps: 1.000", "max_steps: '1.000' is ambiguous"),
        ("payload: {mass: 3, density: 40}", "payload.mass would have no effect: it needs no payload.density"),
        ("lidr: {}", "Did you mean 'lidar'?"),
        ("a." * 5000 + "a: 1", "line 1"),
        ("", "it is empty"),
        ("base:", "'base' needs"),
        ("- 1\n- 2", "expected 'key: value'"),
        ("dt: !!python/object/apply:os.getcwd []", "tags are not supported"),
        ("dt: 0.1 # é".encode("latin-1"), "UTF-8"),
        ("base: flor", "Did you mean 'floor'?"),
        ("base: tâche 1.yaml", "build on itself"),
        ("dt: " + "[" * 5000, "nested more than 16"),
        ("dt: &a [*a]", "nested more than 16"),
        ("#" * 200_000, "larger than 100,000 bytes"),
        ("a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "aliases"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_get_one_line_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError) as error:
        loaded(tmp_path, content)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_a_base_is_found_beside_the_file_and_a_shape_replaces_its_bases(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/common.yaml").write_text("payload: {mass: 5, shape: {disc: 0.2}}")
    (tmp_path / "maps/mine.yaml").write_text("base: common.yaml\npayload: {shape: {rectangle: [0.4, 0.1]}}")
    payload = load_task("maps/mine.yaml").payload
    assert (payload.mass, payload.largest_size, payload.shape[0].disc) == ((5, 5), 0.4, None)


def test_a_point_in_a_number_that_need_not_be_whole_is_a_decimal_point(tmp_path):
    assert loaded(tmp_path, "payload.mass: 1.000").payload.mass == (1, 1)


def test_a_key_wins_over_an_alias_however_each_is_spelt(tmp_path):
    task = loaded(tmp_path, "<<: {payload: {size: 0.2}, payload.mass: 1}\npayload: {mass: 2}")
    assert task.payload.mass == (2, 2)
