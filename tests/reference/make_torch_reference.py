"""Has PyTorch write weight files in both of its formats, into the folder `torch` beside this file.

Run it with the Python of an environment that has `torch` and `safetensors`.
"""

from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import load_file

FOLDER = Path(__file__).parent / "torch"


def main():
    FOLDER.mkdir(exist_ok=True)
    whole = torch.arange(24.0).reshape(4, 6)
    views = OrderedDict(
        whole=whole,
        transposed=whole.T,
        part=whole[1:, 2::2],
        parameter=torch.nn.Parameter(whole + 1),
        bfloat16=whole.bfloat16(),
        count=torch.tensor(7),
        empty=torch.zeros(0, 3),
    )
    views._metadata = OrderedDict({"": {"version": 1}})  # as in a module's state dictionary
    torch.save(views, FOLDER / "views.bin")
    torch.save(views, FOLDER / "views-protocol-4.bin", pickle_protocol=4)
    torch.save(views, FOLDER / "views-old.bin", _use_new_zipfile_serialization=False)
    shards = sorted(FOLDER.parent.glob("transformers/xls-r/*.safetensors"))
    tensors = {name: value for shard in shards for name, value in load_file(shard).items()}
    torch.save(tensors, FOLDER / "xls-r.bin")


if __name__ == "__main__":
    main()
