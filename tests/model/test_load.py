import shutil

import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from tests.support import STORED

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4062133\n"


@pytest.mark.parametrize("name", ["best.pt", "a.safetensors", "a.onnx", "a.engine"])
@pytest.mark.parametrize("text", [POINTER, "\ufeff" + POINTER.replace("\n", "\r\n")])
def test_a_git_lfs_pointer_is_named(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(UserError, match=f"{name} is a Git LFS pointer"):
        api.predict(tmp_path / name, STORED / "dataset" / "val" / "val0.png")


def test_a_git_lfs_pointer_in_an_fpga_folder_is_named(tmp_path):
    folder = shutil.copytree(STORED / "fpga-2", tmp_path / "fpga")
    (folder / "integer_graph.onnx").write_text(POINTER)
    with pytest.raises(UserError, match=r"integer_graph\.onnx is a Git LFS pointer"):
        api.predict(folder, STORED / "dataset" / "val" / "val0.png")
