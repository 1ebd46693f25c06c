"""The fsspec file system: fsspec's own suite, pandas and pyarrow."""

import errno
import pickle
import subprocess

import fsspec
import pandas
import pyarrow
import pyarrow.dataset
import pytest
import sandfs
from fsspec.tests import abstract
from sandfs import _program
from sandfs.filesystem import SandfsFileSystem

FRAME = pandas.DataFrame({"part": ["a", "a", "b"], "value": [1, 2, 3]})


@pytest.fixture(autouse=True)
def registered():
    if "sandfs" not in fsspec.available_protocols():
        fsspec.register_implementation("sandfs", SandfsFileSystem)


@pytest.fixture(scope="module")
def suite_home(tmp_path_factory):
    """One daemon for the suite's many short tests."""
    home = tmp_path_factory.mktemp("suite") / "home"
    yield home
    subprocess.run([_program.find(), "daemon", "stop"], env={"SANDFS_HOME": home}, check=True)


class Suite(
    abstract.AbstractFixtures,
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
):
    pass


class TestByName(Suite):
    @pytest.fixture
    def fs(self, suite_home):
        ws = sandfs.Workspace.create("ws", home=suite_home)
        yield fsspec.filesystem("sandfs", home=suite_home)
        ws.delete(force=True)

    @pytest.fixture
    def fs_path(self):
        return "sandfs://ws"

    @pytest.fixture
    def fs_sanitize_path(self):
        return SandfsFileSystem._strip_protocol


class TestOverAWorkspace(Suite):
    @pytest.fixture
    def fs(self):
        return fsspec.filesystem("sandfs", workspace=sandfs.Workspace())

    @pytest.fixture
    def fs_path(self):
        return "/"

    @pytest.fixture
    def fs_sanitize_path(self):
        return SandfsFileSystem._strip_protocol


def test_pandas(blocking_ws):
    top, options = (
        ("sandfs://ws", None) if blocking_ws.saved else ("sandfs://", {"workspace": blocking_ws})
    )
    FRAME.to_csv(f"{top}/out/t.csv", index=False, storage_options=options)
    assert blocking_ws.read_text("/out/t.csv") == "part,value\na,1\na,2\nb,3\n"
    assert pandas.read_csv(f"{top}/out/t.csv", storage_options=options).equals(FRAME)
    FRAME.to_parquet(f"{top}/t.parquet", storage_options=options)
    assert pandas.read_parquet(f"{top}/t.parquet", storage_options=options).equals(FRAME)
    FRAME.to_parquet(f"{top}/set", partition_cols=["part"], storage_options=options)
    assert sorted(pandas.read_parquet(f"{top}/set", storage_options=options).value) == [1, 2, 3]


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_partitioned_dataset(blocking_ws, slash):
    fs, top = (
        (SandfsFileSystem(), "ws/set")
        if blocking_ws.saved
        else (SandfsFileSystem(blocking_ws), "set")
    )
    top = slash + top
    table, options = pyarrow.Table.from_pandas(FRAME), {"filesystem": fs, "format": "parquet"}
    pyarrow.dataset.write_dataset(
        table, top, partitioning=["part"], partitioning_flavor="hive", **options
    )
    assert [it.name for it in blocking_ws.list("/set")] == ["part=a", "part=b"]
    dataset = pyarrow.dataset.dataset(top, partitioning="hive", **options)
    found = dataset.to_table(filter=pyarrow.dataset.field("part") == "a")
    assert found["value"].to_pylist() == [1, 2]


def test_open_files(blocking_ws):
    fs = SandfsFileSystem(blocking_ws.aio)
    with fs.open("/a", "wb", block_size=4) as file:
        file.write(b"0123456789")
        assert not blocking_ws.exists("/a")
    with fs.open("/a", "a") as file:
        file.write("end")
    assert fs.cat_file("/a", -5, -1) == b"89en"
    with pytest.raises(KeyError), fs.transaction:
        with fs.open("/lost", "wb") as file:
            file.write(b"x")
        raise KeyError
    assert not fs.exists("/lost")
    with fs.open("/a", cache_type="none") as file:
        assert file.read(2) == b"01"
        blocking_ws.write("/a", "something else")
        with pytest.raises(OSError) as raised:
            file.read(2)
    assert raised.value.errno == errno.ESTALE


def test_the_top_lists_workspaces(project):
    sandfs.Workspace.create("a", project)
    other = sandfs.Workspace.create("b")
    fs = pickle.loads(pickle.dumps(fsspec.filesystem("sandfs")))
    assert fs.ls("sandfs://", detail=False) == ["a", "b"]
    fs.copy("sandfs://a/README.md", "sandfs://b/copy")
    assert other.read("/copy") == b"readme\n"
    assert not fs.exists("sandfs://none/a")


def test_a_python_source_has_true_sizes(files):
    ws = sandfs.Workspace()
    ws.mount("/s", files({"/a": "12345", "/d/b": "12"}))
    fs = SandfsFileSystem(ws)
    assert fs.du("/s") == 7
    assert fs.find("/") == fs.glob("/**/[ab]") == ["/s/a", "/s/d/b"]
    assert fs.find("") == fs.glob("sandfs://**/[ab]") == ["s/a", "s/d/b"]


def update(file):
    """Some of each operation, with all that they return."""
    results = [file.tell(), file.seek(1), file.read(2), file.write(b"XY"), file.seek(0)]
    file.writelines([b"1", b"2"])
    file.flush()
    return [*results, file.truncate(12), file.seek(0), file.read(), file.truncate(10)]


@pytest.mark.parametrize("mode", ["r+b", "rb+", "w+b", "a+b"])
def test_a_file_that_is_open_for_update_behaves_as_a_real_one(blocking_ws, tmp_path, mode):
    fs, real = SandfsFileSystem(blocking_ws), tmp_path / "real"
    real.write_bytes(blocking_ws.read("/README.md"))
    with fs.open("/README.md", mode) as ours, open(real, mode, buffering=0) as theirs:
        assert update(ours) == update(theirs)
    assert blocking_ws.read("/README.md") == real.read_bytes()


def test_an_update_loses_no_write_and_joins_a_transaction(blocking_ws):
    fs = SandfsFileSystem(blocking_ws)
    with pytest.raises(FileNotFoundError):
        fs.open("/missing", "r+b")
    with fs.open("/README.md", "r+") as file:
        assert file.read() == "readme\n"
    assert blocking_ws.changes() == []

    with pytest.raises(sandfs.VersionMismatch), fs.open("/README.md", "r+b") as file:
        file.write(b"R")
        blocking_ws.write("/README.md", "other")
    with fs.transaction:
        with fs.open("/README.md", "r+b") as file:
            file.write(b"O")
        assert blocking_ws.read("/README.md") == b"other"
    assert blocking_ws.read("/README.md") == b"Other"


@pytest.mark.parametrize("name", ["f[1]", "f?", "f*"])
def test_a_name_that_looks_like_a_pattern_stands_for_itself(tmp_path, name):
    fs = SandfsFileSystem(sandfs.Workspace())
    others = {"/f1": b"other", "/f1.d/f1": b"other"}
    fs.pipe({f"/{name}": b"named", f"/{name}.d/{name}": b"inner", **others})
    assert fs.cat(f"/{name}") == b"named"
    fs.cp(f"/{name}", "/copy")
    fs.cp(f"/{name}", "/into/")
    fs.cp([f"/{name}"], "/listed")
    fs.cp(f"/{name}.d", "/tree", recursive=True)
    fs.get(f"/{name}", str(tmp_path / name))
    (tmp_path / "f1").write_text("local")
    fs.put(str(tmp_path / name), "/put")
    fs.mv(f"/{name}", "/moved")
    fs.rm(f"/{name}.d", recursive=True)
    copies = ["/copy", f"/into/{name}", f"/listed/{name}", "/put", "/moved"]
    expected = {**dict.fromkeys(copies, b"named"), f"/tree/{name}": b"inner", **others}
    assert {path: fs.cat_file(path) for path in fs.find("/")} == expected
    assert fs.expand_path(f"/{name}")[0] == "/f1", "where nothing has the name, it is a pattern"
